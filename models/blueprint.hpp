#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include <ringfuse/models/module.hpp>

// What a model is built from, and the settings that it trains with by default.
namespace ringfuse::models {

struct ImageSize {
  std::int64_t height = 28;
  std::int64_t width = 28;
  std::int64_t channels = 1;
};

/// The sizes that --depth, --width and the flags named as the others set. A size is 0 if the model has no such option,
/// or if a weight file does not reveal it.
struct ModelSize {
  std::int64_t depth = 0;
  std::int64_t width = 0;
  std::int64_t heads = 0;
  std::int64_t context = 0;
  std::int64_t kv_heads = 0;
  std::int64_t mlp_width = 0;
  std::int64_t patch_size = 0;
  std::string settings{};  ///< Internal. A built-in model's other settings, as a JSON object with transformers' keys.
};

/// What a model's constructor gets: the shape of the data, and the model's sizes.
struct Blueprint {
  ImageSize image{};          ///< Other samples count as one pixel with a channel for each value.
  std::int64_t classes = 10;  ///< For a language model, its vocabulary. 0 for regression.
  ModelSize size{};
  float dropout = 0;
  Shape input{};             ///< The shape of one sample, as `forward` gets it.
  std::int64_t targets = 0;  ///< In regression, the number of values to predict for each sample.
  Shape output{};            ///< If the targets are fields: their shape for one sample, with the channels last.

  std::int64_t shards = 1;  ///< Internal. How many ranks share the parameters' memory.

  /// The number of values in a sample, and the number that the model outputs for each sample or token.
  std::int64_t inputs() const { return element_count(input); }
  std::int64_t outputs() const { return targets > 0 ? targets : classes; }
};

/// A model's default hyperparameters. The batch size is global, so they suit any number of ranks.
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
  double warmup_fraction = 0;  ///< The fraction of the run's steps that warm up.
  std::string schedule = "constant";
};

/// Builds a model. Throws InputError for a blueprint that cannot be built.
using Builder = std::function<std::unique_ptr<Model>(Initializer& init, const Blueprint& plan)>;

/// Returns the loss of a batch as one process would compute it: a mean, a sum or anything else, as one value. The
/// labels are int32 [batch], or fp32 targets. It must depend on its arguments alone, since it is tried on made-up
/// samples.
using Loss = std::function<Variable(const Variable& output, const Tensor& labels)>;

/// The Builder of a model class whose constructor takes an Initializer and a Blueprint.
template <class Own>
std::unique_ptr<Model> build(Initializer& init, const Blueprint& plan) {
  return std::make_unique<Own>(init, plan);
}

}  // namespace ringfuse::models
