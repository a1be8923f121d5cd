#pragma once

#include <ringfuse/launch/options.hpp>

// What training minimises.

namespace ringfuse::launch {

/// The mean over a batch's samples, as an fp32 scalar: the model's own loss, else the one that suits the labels' type.
Variable loss_of(const models::ModelKind& kind, const Variable& output, const Tensor& labels, float smoothing = 0);

/// Passes a sample through a program's own model. Throws InputError for a mistake that would show later and less
/// clearly: no parameters, two of one name, or an output that does not fit the data.
void try_out(models::Model& model, const Options& options, const models::Blueprint& plan);

}  // namespace ringfuse::launch
