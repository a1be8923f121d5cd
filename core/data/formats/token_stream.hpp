#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include <ringfuse/core/data/discovery/open_context.hpp>
#include <ringfuse/core/data/formats/token_file.hpp>
#include <ringfuse/core/io/open_files.hpp>

namespace ringfuse::data {

/// Without a tokenizer, the tokens of a text file are its bytes.
inline constexpr std::int64_t byte_vocabulary = 256;

/// The token files of one split, read as one sequence. Throws InputError.
class TokenStream {
 public:
  /// Collective.
  TokenStream(OpenContext& context, const Split& split, std::int64_t vocabulary, bool has_tokenizer);

  std::int64_t size() const { return starts_.back(); }
  const TokenLayout& first_layout() const { return layouts_[0]; }
  bool is_text() const { return first_layout().format == "text"; }

  /// For text that `has_tokenizer`: the name and the size of each file, which is not open.
  const std::vector<io::FileRange>& text_files() const { return text_files_; }

  /// From now on, reads these tokens in place of the text's bytes.
  void replace_text(io::FileRange tokens, std::int64_t width, std::int64_t vocabulary);

  DataFingerprint quick_fingerprint() const;
  void read(std::int64_t first, std::span<std::int32_t> tokens) const;

 private:
  std::int64_t vocabulary_;
  std::vector<TokenLayout> layouts_;
  std::vector<io::FileRange> text_files_;
  std::unique_ptr<io::OpenFiles> files_;
  std::vector<std::int64_t> starts_{0};
};

/// Throws InputError if text is mixed with tokens, or llm.c's 16-bit shards with its 32-bit ones, which come from
/// another tokenizer.
void require_one_tokenizer(const OpenContext& context, const TokenLayout& one, const TokenLayout& other);

}  // namespace ringfuse::data
