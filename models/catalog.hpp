#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include <ringfuse/models/module.hpp>

namespace ringfuse::models {

struct ImageSize {
  std::int64_t height = 28;
  std::int64_t width = 28;
  std::int64_t channels = 1;
};

/// Zero where a model has no such option, or a weight file does not tell.
struct ModelSize {
  std::int64_t depth = 0;
  std::int64_t width = 0;
  std::int64_t heads = 0;
  std::int64_t context = 0;
};

/// What a model is built for, and how large.
struct Blueprint {
  ImageSize image;
  std::int64_t classes = 10;  ///< For a language model, its vocabulary.
  ModelSize size;
  float dropout = 0;
};

/// Settings that train a model well. The batch is global, so that they do so on any number of ranks.
struct Recipe {
  std::int64_t global_batch = 0;
  std::int64_t length = 0;  ///< Tokens in a sample; 0 for an image model.
  std::int64_t epochs = 0;
  std::string_view optimizer = "sgd";
  double learning_rate = 0;
  double momentum = 0.9;
  double beta2 = 0.999;
  double weight_decay = 0;
  double clip_norm = 0;
  double warmup_fraction = 0;  ///< Of the run's steps.
  std::string_view schedule;
};

/// The shape of a tensor in a weight file; empty if there is none of that name.
using ShapeInFile = std::function<Shape(const std::string& name)>;

struct ModelKind {
  std::string_view name;
  std::string_view summary;

  /// Throws InputError for a blueprint that cannot be built.
  std::unique_ptr<Model> (*build)(Initializer& init, const Blueprint& plan);

  /// The layers whose shapes follow from the class count. That is the first dimension of the first one's weight.
  std::vector<std::string_view> classifier;

  Blueprint usual;
  ModelSize (*size_in_file)(const ShapeInFile& shape_of) = nullptr;
  std::int64_t synthetic_held_out = 1024;  ///< Few enough to score in seconds on a CPU.
  Recipe recipe;

  bool reads_tokens() const { return recipe.length > 0; }
};

std::span<const ModelKind> catalog();

/// Throws InputError for a model that no rank could hold with its gradients and moments, before memory runs out.
void check_parameter_count(const Blueprint& plan, std::int64_t about);

// Each model's file describes it.
ModelKind mlp();
ModelKind cnn();
ModelKind resnet20();
ModelKind resnet18();
ModelKind resnet50();
ModelKind gpt_tiny();
ModelKind gpt2();
ModelKind lstm();

}  // namespace ringfuse::models
