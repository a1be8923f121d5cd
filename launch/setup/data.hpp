#pragma once

#include <ringfuse/launch/setup/datasets.hpp>

namespace ringfuse::launch {

/// Collective. Opens and checks --data, and prepares it as `trained`, the specification of the weights, says. Throws
/// InputError.
Datasets open_data(data::RankGroup& group, const DataConfig& config, const DataUse& use, data::InputSpec trained);

}  // namespace ringfuse::launch
