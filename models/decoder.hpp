#pragma once

#include <memory>

#include <ringfuse/models/module.hpp>

// Runs a language model on one growing sequence, to generate text.

namespace ringfuse::models {

/// Holds what a model keeps of the tokens so far, such as a key-value cache. The model must outlive it.
class Decoder {
 public:
  virtual ~Decoder() = default;

  /// Appends int32 tokens [1, count]: first the prompt, then one at a time. Returns the logits of the next token.
  /// Call it under NoGrad.
  virtual Tensor feed(const Tensor& tokens) = 0;
};

/// A language model that need not run on the earlier tokens again.
class CachingModel : public Model {
 public:
  /// For sequences of up to `capacity` tokens. The cache has the type of the weights.
  virtual std::unique_ptr<Decoder> make_decoder(std::int64_t capacity) const = 0;
};

/// The model's own decoder, if it has one. Otherwise each token takes a `forward` over the whole sequence, padded at
/// its end to `trained_length`, since a model may accept no shorter one.
std::unique_ptr<Decoder> make_decoder(Model& model, std::int64_t capacity, std::int64_t trained_length);

}  // namespace ringfuse::models
