#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include <ringfuse/core/data/dataset.hpp>
#include <ringfuse/core/data/datasets/text_corpus.hpp>
#include <ringfuse/core/data/discovery/open_context.hpp>
#include <ringfuse/core/data/formats/token_stream.hpp>
#include <ringfuse/core/random.hpp>

// Data for language models. A split's files are concatenated. With a length of T, sample i is the tokens [iT, iT + T),
// and its labels are the same range shifted by one.

namespace ringfuse::data {

struct TokenSplits {
  std::unique_ptr<Dataset> training;  ///< Either split is null if it is absent or shorter than a sample.
  std::unique_ptr<Dataset> held_out;
  std::string format;
  bool is_text = false;  ///< Without a tokenizer its tokens are bytes, whatever the vocabulary.
};

/// Collective. It is called only if the data is text, since token files need no tokenizer.
using ChooseEncoding = std::function<TextEncoding()>;

/// Collective. --holdout takes the end of the tokens; for text without splits it defaults to a tenth. Tokens are
/// checked against the vocabulary whenever they are read, also for a fingerprint. With `choose_encoding`, text is
/// tokenised into a temporary file on each node. Throws InputError.
TokenSplits open_tokens(OpenContext& context, std::int64_t length, std::int64_t vocabulary,
                        const ChooseEncoding& choose_encoding = {});

std::unique_ptr<Dataset> make_synthetic_tokens(std::int64_t size, std::int64_t length, std::int64_t vocabulary,
                                               Random random);

}  // namespace ringfuse::data
