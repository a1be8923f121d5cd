#pragma once

#include <initializer_list>
#include <optional>

#include <ringfuse/core/ops/elementwise.hpp>
#include <ringfuse/models/module.hpp>

namespace ringfuse::models {

struct LinearOptions {
  bool bias = true;

  /// If set, the weights start nearly normal with this standard deviation, as in transformers. If not, they are
  /// uniform.
  std::optional<float> deviation{};

  ops::Activation activation = ops::Activation::none;
};

/// A fully connected layer, as nn.Linear is, with an optional fused activation. The bias starts at zero.
class Linear final : public Module {
 public:
  Linear(Initializer& init, std::int64_t inputs, std::int64_t outputs,
         ops::Activation activation = ops::Activation::none);
  Linear(Initializer& init, std::int64_t inputs, std::int64_t outputs, const LinearOptions& options);

  Variable forward(const Variable& input) const;

  /// The results of several layers without an activation, side by side. See `ops::merged_linear`.
  static Variable forward_merged(const Variable& input, std::initializer_list<const Linear*> layers);

  const Variable& weight() const { return weight_.variable(); }
  Variable bias() const { return bias_ != nullptr ? bias_->variable() : Variable(); }

 private:
  Parameter& weight_;
  Parameter* bias_;
  ops::Activation activation_;
};

}  // namespace ringfuse::models
