#pragma once

#include <deque>
#include <functional>
#include <string>
#include <vector>

#include <ringfuse/core/autocast.hpp>
#include <ringfuse/core/ops/norm.hpp>
#include <ringfuse/core/parameter.hpp>

namespace ringfuse::launch {

/// A small computation that gives the same results on every device, up to rounding.
struct KernelCheck {
  struct Result {
    std::string name;  ///< As in "result" or "gradient 2".
    Tensor values;
  };

  std::string name;

  /// Its second argument is the compute dtype.
  std::function<std::vector<Result>(Device&, DType)> run;
};

/// Makes the same inputs on every device, and collects their gradients.
class CheckInputs {
 public:
  CheckInputs(Device& device, DType type) : device_(device), type_(type) {}

  /// Multiples of `size` / 64, which every dtype holds exactly. Sums of their products are exact too, so ReLU
  /// zeroes the same elements on every device.
  Tensor values(const Shape& shape, float size = 1) {
    const Random random(++tensors_);
    std::vector<float> all(element_count(shape));
    for (std::size_t i = 0; i < all.size(); ++i) all[i] = static_cast<float>(random.below(129, i) - 64) / 64 * size;
    return Tensor::from_floats(device_, shape, all);
  }

  Tensor ids(const Shape& shape, std::int64_t count) {
    const Random random(++tensors_);
    std::vector<std::int32_t> all(element_count(shape));
    for (std::size_t i = 0; i < all.size(); ++i) all[i] = static_cast<std::int32_t>(random.below(count, i));
    return Tensor::from_bytes(device_, shape, DType::int32, std::as_bytes(std::span(all)));
  }

  Variable weight(const Shape& shape, float size = 1) {
    return parameters_.emplace_back(values(shape, size)).variable();
  }

  /// An input in the compute dtype, as is its gradient.
  Variable activation(const Shape& shape) { return ops::reshape(weight(shape).to(type_), shape); }

  ops::BatchNormOptions statistics(std::int64_t channels, ops::Activation activation = ops::Activation::none) {
    return {.running_mean = values({channels}), .running_variance = values({channels}), .activation = activation};
  }

  std::vector<KernelCheck::Result> differentiate(const Variable& result) {
    result.backward(values(result.shape()));
    std::vector<KernelCheck::Result> results{{"result", result.value()}};
    for (const Parameter& each : parameters_)
      results.push_back({"gradient " + std::to_string(results.size()), each.gradient()});
    return results;
  }

 private:
  Device& device_;
  DType type_;
  std::uint64_t tensors_ = 0;
  std::deque<Parameter> parameters_;
};

/// The compiler chooses the order in which `op` draws its inputs, but it is the same for both devices.
inline KernelCheck op_check(std::string name, const std::function<Variable(CheckInputs&)>& op) {
  return {std::move(name), [op](Device& device, DType type) {
            const Autocast autocast{AutocastPolicy(type)};
            CheckInputs in(device, type);
            return in.differentiate(op(in));
          }};
}

}  // namespace ringfuse::launch
