#pragma once

#include <functional>
#include <vector>

#include "support/array.hpp"

// The ops by their definitions: plain fp64 loops in PyTorch's layouts, which share no code with the product.

namespace ringfuse::testing::reference {

struct Result {
  Array value;
  std::function<std::vector<Array>(const Array& upstream)> gradients;  ///< One for each input.
};

Result linear(const Array& x, const Array& weight, const Array& bias);
Result conv2d(const Array& x, const Array& weight, const Array& bias, std::int64_t stride, std::int64_t padding);
Result max_pool2d(const Array& x, std::int64_t size, std::int64_t stride, std::int64_t padding);
Result relu(const Array& x);
Result flatten(const Array& x);
Result cross_entropy(const Array& logits, const std::vector<std::int32_t>& labels);

/// Applies the unary op `second` to the result of `first`, and chains their gradients.
Result then(const Result& first, const std::function<Result(const Array&)>& second);

}  // namespace ringfuse::testing::reference
