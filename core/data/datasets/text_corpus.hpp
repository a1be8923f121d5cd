#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include <ringfuse/core/data/discovery/open_context.hpp>
#include <ringfuse/core/io/file_range.hpp>
#include <ringfuse/core/text/tokenizer.hpp>

// Tokenises text files on all threads of all ranks. The ranks share out some megabytes of text at a time, and then
// exchange its tokens, so memory does not grow with the text and no node needs another's disk.

namespace ringfuse::data {

struct TextEncoding {
  std::shared_ptr<const text::Tokenizer> tokenizer;
  int threads = 1;                          ///< On this rank.
  std::function<void()> on_thread_start{};  ///< May be unset.

  /// The bytes of the narrowest unsigned integer that holds every id.
  std::int64_t token_bytes() const;
};

/// Takes the next tokens, little-endian and `token_bytes` wide.
using TokenSink = std::function<void(std::string_view)>;

/// Collective. Encodes each file as a text of its own, and returns the number of tokens. Each rank that has a `sink`
/// gets all of them, in order. The files need a name and a size. Throws InputError.
std::int64_t encode_corpus(OpenContext& context, const std::vector<io::FileRange>& files, const TextEncoding& encoding,
                           const TokenSink& sink);

}  // namespace ringfuse::data
