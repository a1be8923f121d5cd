#pragma once

#include <ringfuse/launch/setup/datasets.hpp>

namespace ringfuse::launch {

/// The input specification of a Trainer's samples. Their scale is that of the starting weights, whose specification is
/// `trained`, or else that of the flags. Throws InputError if the samples or the flags do not fit the weights.
Datasets describe_trainer_data(const DataConfig& config, const DataUse& use, const data::InputSpec& trained);

// The model sees (x - mean) / deviation, for values in the data's own units. Each is empty if it would change nothing.
data::Normalization scale_of_inputs(const data::InputSpec& spec);
data::Normalization scale_of_targets(const data::InputSpec& spec);

}  // namespace ringfuse::launch
