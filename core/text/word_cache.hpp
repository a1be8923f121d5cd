#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include <ringfuse/core/text/bpe.hpp>

namespace ringfuse::text {

/// Encodes words for one thread, and remembers the ids of recent ones. Most words of a text have come before.
class WordCache {
 public:
  /// The cache is sized for `text_bytes` of text, up to 8 MiB. `bpe` must outlive it.
  WordCache(const Bpe& bpe, std::size_t text_bytes);

  /// Appends the ids. The words are not empty, and all lie in `text`.
  void encode(std::span<const std::string_view> words, std::string_view text, std::vector<std::int32_t>& ids);

 private:
  /// Up to 23 bytes padded with zeros. The last byte has their count, and tells a word from a part of one.
  using Key = std::array<std::uint64_t, 3>;
  static constexpr std::size_t max_key_bytes = sizeof(Key) - 1;

  /// One cache line.
  struct alignas(64) Entry {
    Key key{};
    std::array<std::int32_t, 9> ids{};
    std::int32_t count = 0;
  };

  Key key_of(std::string_view bytes, bool is_part) const;
  Entry& entry_for(const Key& key);

  template <class Compute>
  std::int32_t* through(Entry& entry, const Key& key, std::int32_t* ids, const Compute& compute);

  std::int32_t* encode_part(std::string_view part, std::int32_t* ids);
  std::int32_t* encode_new_word(std::string_view word, std::int32_t* ids);

  const Bpe* bpe_;
  std::vector<Entry> entries_;
  std::vector<std::int32_t> ids_;
  const char* text_end_ = nullptr;
};

}  // namespace ringfuse::text
