#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include <ringfuse/core/data/dataset.hpp>
#include <ringfuse/core/data/discovery/open_context.hpp>
#include <ringfuse/core/data/formats/token_stream.hpp>
#include <ringfuse/core/random.hpp>

// Data for language models. A part's files follow each other. With a length of T, sample i is the tokens [iT, iT + T),
// and its labels are one later.

namespace ringfuse::data {

struct TokenSplits {
  std::unique_ptr<Dataset> training;  ///< Null if it is absent or too short for a sample, as the next.
  std::unique_ptr<Dataset> held_out;
  std::string format;
  bool is_text = false;  ///< Then the tokens are bytes, whatever the vocabulary.
};

/// Collective. A fraction that is held out is the end of the tokens; of undivided text, a tenth is by default. Tokens
/// are checked against the vocabulary as they are read, by the fingerprint too. Throws InputError.
TokenSplits open_tokens(OpenContext& context, std::int64_t length, std::int64_t vocabulary);

std::unique_ptr<Dataset> make_synthetic_tokens(std::int64_t size, std::int64_t length, std::int64_t vocabulary,
                                               Random random);

}  // namespace ringfuse::data
