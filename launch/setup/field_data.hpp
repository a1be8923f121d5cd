#pragma once

#include <ringfuse/core/data/datasets/stored_splits.hpp>
#include <ringfuse/launch/setup/datasets.hpp>

namespace ringfuse::launch {

/// Collective. Chooses how the fields are normalised, and describes them in `opened`. The data sets that the result
/// makes have the targets too, if those are fields. Throws InputError.
DatasetMaker prepare_fields(Datasets& opened, data::OpenContext& context, const DataConfig& config, const DataUse& use,
                            const data::StoredSplits& stored);

}  // namespace ringfuse::launch
