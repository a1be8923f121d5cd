#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>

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
  ImageSize image{};          ///< Samples that are no images count as one pixel with a channel for each value.
  std::int64_t classes = 10;  ///< For a language model, its vocabulary. 0 for regression.
  ModelSize size{};
  float dropout = 0;
  Shape input{};             ///< Of one sample, as `forward` gets it.
  std::int64_t targets = 0;  ///< The values to predict for each sample, in regression.

  /// The values of a sample, and those that the model gives for it, or for each of its tokens.
  std::int64_t inputs() const { return element_count(input); }
  std::int64_t outputs() const { return targets > 0 ? targets : classes; }
};

/// Settings that train a model well. The batch is global, so that they do so on any number of ranks.
struct Recipe {
  std::int64_t global_batch = 64;
  std::int64_t length = 0;  ///< Tokens in a sample; 0 unless it is a language model.
  std::int64_t epochs = 10;
  std::string optimizer = "sgd";
  double learning_rate = 0.01;
  double momentum = 0.9;
  double beta2 = 0.999;
  double weight_decay = 0;
  double clip_norm = 0;
  double warmup_fraction = 0;  ///< Of the run's steps.
  std::string schedule = "constant";
};

/// Throws InputError for a blueprint that cannot be built.
using Builder = std::function<std::unique_ptr<Model>(Initializer& init, const Blueprint& plan)>;

/// The mean over a batch's samples, as one value. The labels are int32 [batch], or fp32 [batch, targets].
using Loss = std::function<Variable(const Variable& output, const Tensor& labels)>;

/// For a model whose constructor takes the same two.
template <class Own>
std::unique_ptr<Model> build(Initializer& init, const Blueprint& plan) {
  return std::make_unique<Own>(init, plan);
}

}  // namespace ringfuse::models
