#pragma once

#include <ringfuse/models/module.hpp>

namespace ringfuse::models {

class LayerNorm final : public Module {
 public:
  LayerNorm(Initializer& init, std::int64_t width);

  Variable forward(const Variable& input) const;

  /// Of input + branch, in one pass. It gives that sum too.
  ops::SumAndNorm add_and_forward(const Variable& input, const Variable& branch) const;

 private:
  Parameter& weight_;
  Parameter& bias_;
};

/// With both parameters frozen it uses its running statistics in training too, and leaves them alone.
class BatchNorm final : public Module {
 public:
  BatchNorm(Initializer& init, std::int64_t channels);

  /// The optional residual is added in front of the activation.
  Variable forward(const Variable& input, const Pass& pass, ops::Activation activation, const Variable& residual = {});

  // Internal: see ops::DeferredBatchNorm.
  ops::DeferredBatchNorm defer(const Variable& input, const Pass& pass);
  Variable forward_onto(const ops::DeferredBatchNorm& residual, const Variable& input, const Pass& pass,
                        ops::Activation activation);

 private:
  ops::BatchNormOptions start(const Variable& input, const Pass& pass, ops::Activation activation);

  Parameter& weight_;
  Parameter& bias_;
  RunningStatistics running_;
};

}  // namespace ringfuse::models
