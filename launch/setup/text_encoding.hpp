#pragma once

#include <memory>

#include <ringfuse/core/data/datasets/text_corpus.hpp>
#include <ringfuse/launch/config/data_config.hpp>

namespace ringfuse::launch {

/// Collective. Takes --workers threads, else this rank's share of its node's cores. Throws InputError unless all ranks
/// have the same tokenizer.
data::TextEncoding choose_text_encoding(data::RankGroup& group, const DataConfig& config,
                                        std::shared_ptr<const text::Tokenizer> tokenizer);

}  // namespace ringfuse::launch
