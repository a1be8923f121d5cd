#pragma once

#include <ringfuse/core/data/input_spec.hpp>
#include <ringfuse/core/io/safetensors.hpp>
#include <ringfuse/core/kernels/loss.hpp>
#include <ringfuse/launch/config/loss_config.hpp>
#include <ringfuse/models/catalog.hpp>

namespace ringfuse::launch {

/// The loss of a regression: that of the flags, else that in the metadata of --init, else the mean squared error.
/// Throws InputError if the flags do not apply.
kernels::ErrorFunction choose_regression_loss(const LossConfig& config, const models::ModelKind& kind,
                                              const data::TargetSpec& targets, io::Metadata trained);

/// Its entries in the weights' metadata and in a run's settings; none for the mean squared error.
io::Metadata loss_metadata(const kernels::ErrorFunction& function);

struct LossOptions {
  float smoothing = 0;
  kernels::ErrorFunction regression{};
  float known_fraction = 1;  ///< The share of the global batch's targets that are not missing.
};

/// The mean loss of a batch, as an fp32 scalar: the model's own loss, else cross-entropy for classes and the
/// regression loss for targets.
Variable loss_of(const models::ModelKind& kind, const Variable& output, const Tensor& labels,
                 const LossOptions& options = {});

/// Runs the forward pass too, so that the model may fuse its last layer with the loss.
Variable training_loss(const models::ModelKind& kind, models::Model& model, const Tensor& input, const Tensor& labels,
                       const LossOptions& options, const models::Pass& pass);

}  // namespace ringfuse::launch
