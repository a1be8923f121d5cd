#pragma once

#include <ringfuse/core/ops/elementwise.hpp>
#include <ringfuse/models/module.hpp>

namespace ringfuse::models {

/// A fully connected layer with a bias, as nn.Linear is, and an optional fused activation.
class Linear final : public Module {
 public:
  Linear(Initializer& init, std::int64_t inputs, std::int64_t outputs,
         ops::Activation activation = ops::Activation::none);

  Variable forward(const Variable& input) const;

 private:
  Parameter& weight_;
  Parameter& bias_;
  ops::Activation activation_;
};

}  // namespace ringfuse::models
