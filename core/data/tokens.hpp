#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>

#include <ringfuse/core/data/dataset.hpp>
#include <ringfuse/core/random.hpp>

// Data for language models. With a length of T, sample i is the tokens [iT, iT + T), and its labels are one later.
// Files are mapped. All functions throw InputError.

namespace ringfuse::data {

inline constexpr std::int64_t byte_vocabulary = 256;

struct TokenParts {
  std::unique_ptr<Dataset> training;  ///< Null if it is absent or too short for a sample, as the next.
  std::unique_ptr<Dataset> held_out;
};

/// The file's bytes are the tokens. The first nine tenths, rounded down, train.
TokenParts open_text(const std::filesystem::path& file, std::int64_t length);

/// train.bin and val.bin, of little-endian 16-bit tokens, as nanoGPT writes them. Tokens are checked against the
/// vocabulary as they are read, by the fingerprint too.
TokenParts open_token_files(const std::filesystem::path& folder, std::int64_t length, std::int64_t vocabulary);

std::unique_ptr<Dataset> make_synthetic_tokens(std::int64_t size, std::int64_t length, std::int64_t vocabulary,
                                               Random random);

}  // namespace ringfuse::data
