#pragma once

#include <ringfuse/launch/config/run_config.hpp>

// What training minimises.

namespace ringfuse::launch {

/// The mean over a batch's samples, as an fp32 scalar: the model's own loss, else the one that suits the labels' type.
Variable loss_of(const models::ModelKind& kind, const Variable& output, const Tensor& labels, float smoothing = 0);

/// The same from the input, so that the model may fuse its last layer with the loss.
Variable training_loss(const models::ModelKind& kind, models::Model& model, const Tensor& input, const Tensor& labels,
                       float smoothing, const models::Pass& pass);

/// Builds a program's own model, and passes two samples through it and its loss. Throws InputError for a mistake that
/// would show later and less clearly, or never.
std::unique_ptr<models::Model> build_and_try_out(models::Initializer& init, const Options& options,
                                                 const models::Blueprint& plan);

}  // namespace ringfuse::launch
