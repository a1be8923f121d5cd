#pragma once

#include <memory>

#include <ringfuse/core/data/dataset.hpp>
#include <ringfuse/core/data/discovery/open_context.hpp>
#include <ringfuse/launch/output/prediction_format.hpp>

namespace ringfuse::launch {

/// predictions.h5: each target field in the data's units and axes, with the coordinates of `sources`. The arguments
/// outlive it.
std::unique_ptr<PredictionFormat> make_hdf5_format(const data::InputSpec& spec, const data::Dataset& samples,
                                                   const std::vector<data::DatasetSource>& sources);

}  // namespace ringfuse::launch
