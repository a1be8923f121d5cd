#pragma once

#include <map>
#include <string>
#include <vector>

#include "support/array.hpp"

// One process in fp64 that trains as PyTorch would: the answer that any number of ranks must give.

namespace ringfuse::testing::reference {

/// A state dict with PyTorch's names and layouts. The layers are those present of conv1, conv2, fc1, fc2 and fc3. All
/// but the last are followed by ReLU, and a convolution by 2x2 pooling too.
using Weights = std::map<std::string, Array>;

struct Samples {
  Array inputs;
  std::vector<std::int32_t> labels;

  Samples part(Range range) const;
};

struct Evaluation {
  double loss = 0;
  double accuracy = 0;
  Weights gradients;
};

Evaluation evaluate(const Weights& weights, const Samples& samples);

struct Sgd {
  double learning_rate = 0;
  double momentum = 0;
  double weight_decay = 0;
  double clip_norm = 0;
  Weights velocities{};

  /// Returns the gradient's norm.
  double step(Weights& weights, const Weights& gradients);
};

/// The largest |actual - expected| / |expected - start| of any tensor.
double update_error(const Weights& start, const Weights& expected, const Weights& actual);

}  // namespace ringfuse::testing::reference
