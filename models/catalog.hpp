#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string_view>

#include <ringfuse/models/module.hpp>

namespace ringfuse::models {

/// What an image model is built for.
struct ImageTask {
  std::int64_t height = 28;
  std::int64_t width = 28;
  std::int64_t channels = 1;
  std::int64_t classes = 10;
};

/// Settings that train a model well. The batch is global, so that they do so on any number of ranks.
struct Recipe {
  std::int64_t global_batch = 0;
  std::int64_t epochs = 0;
  double learning_rate = 0;
  double momentum = 0;
  double weight_decay = 0;
  double clip_norm = 0;
  double warmup_fraction = 0;  ///< Of the run's steps.
  std::string_view schedule;
};

struct ModelKind {
  std::string_view name;
  std::string_view summary;
  std::unique_ptr<Module> (*build)(Initializer& init, const ImageTask& task);
  std::string_view classifier;  ///< The tensor whose first dimension is the class count.
  ImageTask usual_task;
  Recipe recipe;
};

std::span<const ModelKind> catalog();

// Each model's file describes it.
ModelKind mlp();
ModelKind cnn();

}  // namespace ringfuse::models
