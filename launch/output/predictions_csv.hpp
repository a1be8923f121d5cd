#pragma once

#include <memory>

#include <ringfuse/core/data/input_spec.hpp>
#include <ringfuse/launch/output/prediction_format.hpp>

namespace ringfuse::launch {

/// predictions.csv: the likeliest class and its probability, or the targets in the data's units. The spec outlives it.
std::unique_ptr<PredictionFormat> make_csv_format(const data::InputSpec& spec, bool all_probabilities);

}  // namespace ringfuse::launch
