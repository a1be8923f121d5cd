#pragma once

#include <ringfuse/models/catalog.hpp>

namespace ringfuse::launch {

/// The mean loss of a batch, as an fp32 scalar: the model's own loss, else cross-entropy for classes and the mean
/// squared error for targets.
Variable loss_of(const models::ModelKind& kind, const Variable& output, const Tensor& labels, float smoothing = 0);

/// Runs the forward pass too, so that the model may fuse its last layer with the loss.
Variable training_loss(const models::ModelKind& kind, models::Model& model, const Tensor& input, const Tensor& labels,
                       float smoothing, const models::Pass& pass);

}  // namespace ringfuse::launch
