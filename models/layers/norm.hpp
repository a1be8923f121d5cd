#pragma once

#include <ringfuse/models/module.hpp>

namespace ringfuse::models {

/// Layer normalisation over the last dimension, with a weight and a bias.
class LayerNorm final : public Module {
 public:
  LayerNorm(Initializer& init, std::int64_t width, float eps = 1e-5F);

  Variable forward(const Variable& input) const;

  /// Returns input + branch and the layer norm of that sum, computed in one pass.
  ops::SumAndNorm add_and_forward(const Variable& input, const Variable& branch) const;

 private:
  Parameter& weight_;
  Parameter& bias_;
  float eps_;
};

/// Root mean square normalisation over the last dimension, with a weight.
class RmsNorm final : public Module {
 public:
  RmsNorm(Initializer& init, std::int64_t width, float eps = 0x1p-23F);

  Variable forward(const Variable& input) const;

  /// Returns input + branch and the norm of that sum, computed in one pass.
  ops::SumAndNorm add_and_forward(const Variable& input, const Variable& branch) const;

 private:
  Parameter& weight_;
  float eps_;
};

/// Group normalisation of [batch, ..., channels], with a weight, a bias and an optional fused activation.
class GroupNorm final : public Module {
 public:
  GroupNorm(Initializer& init, std::int64_t groups, std::int64_t channels, const ops::GroupNormOptions& options = {});

  Variable forward(const Variable& input) const;

 private:
  Parameter& weight_;
  Parameter& bias_;
  std::int64_t groups_;
  ops::GroupNormOptions options_;
};

/// Batch normalisation of each channel, which is the last dimension. If both parameters are frozen, it uses its running
/// statistics in training too, and does not update them.
class BatchNorm final : public Module {
 public:
  BatchNorm(Initializer& init, std::int64_t channels);

  /// The optional residual is added before the activation.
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
