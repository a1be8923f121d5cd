#pragma once

#include <ringfuse/launch/setup/datasets.hpp>

// Samples that are made rather than read, and that the model gets as they are. All of these throw InputError.

namespace ringfuse::launch {

/// The specification of a program's samples, without data sets.
Datasets describe_own_data(const SampleForm& form, const models::ModelKind& model);

Datasets open_own_data(const DataConfig& config, const DataUse& use);

/// Noise in the shape of the weights' fields, or else of the model's usual ones.
Datasets open_synthetic_fields(const DataConfig& config, const DataUse& use, const data::InputSpec& trained);

}  // namespace ringfuse::launch
