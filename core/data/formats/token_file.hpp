#pragma once

#include <cstdint>
#include <filesystem>
#include <mutex>
#include <span>
#include <string>
#include <tuple>

#include <ringfuse/core/io/file.hpp>

namespace ringfuse::data {

/// Where the tokens of a file are. They are unsigned and little-endian.
struct TokenLayout {
  std::int64_t offset = 0;
  std::int64_t count = 0;
  std::int64_t width = 1;  ///< In bytes.
  std::string format = "text";

  static auto fields(auto& self) { return std::tie(self.offset, self.count, self.width, self.format); }
};

/// Tells text, NumPy's, nanoGPT's and llm.c's files apart, and checks them. `width` is that of tokens without a header,
/// or 0 if they are to tell. Throws InputError.
TokenLayout read_token_layout(const std::filesystem::path& path, bool is_called_binary, std::int64_t width,
                              std::int64_t vocabulary);

/// Mapped when it is first read. Pages are let go again, so a rank's memory does not grow with what it has read.
class TokenFile {
 public:
  TokenFile(std::filesystem::path path, TokenLayout layout) : path_(std::move(path)), layout_(std::move(layout)) {}

  /// Safe to call from several threads. Throws InputError for a token that is not in the vocabulary.
  void read(std::int64_t first, std::span<std::int32_t> tokens, std::int64_t vocabulary) const;

 private:
  std::span<const std::byte> bytes() const;

  std::filesystem::path path_;
  TokenLayout layout_;
  mutable std::mutex mutex_;
  mutable io::Bytes mapped_;
};

}  // namespace ringfuse::data
