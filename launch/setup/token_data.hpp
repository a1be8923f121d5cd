#pragma once

#include <ringfuse/launch/setup/datasets.hpp>

namespace ringfuse::launch {

/// Collective. Opens --data for a language model: text, token files or synthetic tokens. Throws InputError.
Datasets open_tokens(data::RankGroup& group, const DataConfig& config, const DataUse& use,
                     const data::InputSpec& trained);

}  // namespace ringfuse::launch
