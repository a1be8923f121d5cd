#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <tuple>

#include <ringfuse/core/io/file_range.hpp>

namespace ringfuse::data {

/// Where the tokens of a file are. They are unsigned and little-endian.
struct TokenLayout {
  std::int64_t offset = 0;
  std::int64_t count = 0;
  std::int64_t width = 1;  ///< In bytes.
  std::string format = "text";

  static auto fields(auto& self) { return std::tie(self.offset, self.count, self.width, self.format); }
};

/// Detects and checks the format: text, NumPy, nanoGPT or llm.c. `width` is the bytes per token in a file without a
/// header, or 0 to infer it. A text that `has_tokenizer` may hold a few zero bytes. Throws InputError.
TokenLayout read_token_layout(const std::filesystem::path& path, bool is_called_binary, std::int64_t width,
                              std::int64_t vocabulary, bool has_tokenizer = false);

/// Throws InputError for a token that is not in the vocabulary.
void read_tokens(const io::FileRange& file, const TokenLayout& layout, std::int64_t first,
                 std::span<std::int32_t> tokens, std::int64_t vocabulary);

}  // namespace ringfuse::data
