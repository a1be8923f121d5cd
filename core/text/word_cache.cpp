#include <algorithm>
#include <bit>
#include <cstring>

#include <ringfuse/core/text/word_cache.hpp>

namespace ringfuse::text {

static_assert(std::endian::native == std::endian::little);

WordCache::WordCache(const Bpe& bpe, std::size_t text_bytes)
    : bpe_(&bpe), entries_(std::bit_ceil(std::clamp<std::size_t>(text_bytes / 64, 1, 1 << 17))) {}

inline WordCache::Key WordCache::key_of(std::string_view bytes, bool is_part) const {
  static constexpr auto masks = [] {
    std::array<Key, max_key_bytes + 1> table{};
    for (std::size_t count = 0; count < table.size(); ++count) {
      for (std::size_t byte = 0; byte < count; ++byte) table[count][byte / 8] |= std::uint64_t{0xFF} << (byte % 8 * 8);
    }
    return table;
  }();
  // Reading past the word and masking is much faster than a copy of variable length.
  const char* source = bytes.data();
  std::array<char, sizeof(Key)> padded;
  if (text_end_ - source < std::ssize(padded)) [[unlikely]] {
    padded.fill(0);
    std::ranges::copy(bytes, padded.begin());
    source = padded.data();
  }
  const auto load = [&](std::size_t index) {
    std::uint64_t eight = 0;
    std::memcpy(&eight, source + index * sizeof eight, sizeof eight);
    return eight & masks[bytes.size()][index];
  };
  return {load(0), load(1), load(2) | (bytes.size() + (is_part ? 128U : 0U)) << 56U};
}

inline WordCache::Entry& WordCache::entry_for(const Key& key) {
  const std::uint64_t mixed = key[0] * 0x9E3779B97F4A7C15U + key[1] * 0xC2B2AE3D27D4EB4FU + key[2];
  return entries_[(mixed ^ mixed >> 32U) * 0xD6E8FEB86659FD93U >> 40U & (entries_.size() - 1)];
}

template <class Compute>
inline std::int32_t* WordCache::through(Entry& entry, const Key& key, std::int32_t* ids, const Compute& compute) {
  if (((entry.key[0] ^ key[0]) | (entry.key[1] ^ key[1]) | (entry.key[2] ^ key[2])) == 0) [[likely]] {
    std::memcpy(ids, entry.ids.data(), sizeof entry.ids);
    return ids + entry.count;
  }
  std::int32_t* end = compute();
  if (end - ids <= std::ssize(entry.ids)) {
    entry.key = key;
    entry.count = static_cast<std::int32_t>(end - ids);
    std::memcpy(entry.ids.data(), ids, sizeof entry.ids);
  }
  return end;
}

std::int32_t* WordCache::encode_part(std::string_view part, std::int32_t* ids) {
  const auto merge = [&] { return bpe_->merge(part, ids); };
  if (part.size() == 1 || part.size() > max_key_bytes) return merge();
  const Key key = key_of(part, /*is_part=*/true);
  return through(entry_for(key), key, ids, merge);
}

/// A word falls into parts wherever no token could span two bytes. In a script that the vocabulary barely knows, words
/// seldom repeat, but those parts do.
std::int32_t* WordCache::encode_new_word(std::string_view word, std::int32_t* ids) {
  if (const std::optional<std::int32_t> whole = bpe_->whole_word(word)) {
    *ids = *whole;
    return ids + 1;
  }
  std::size_t start = 0;
  for (std::size_t end = 1; end < word.size(); ++end) {
    if (bpe_->may_join(word[end - 1], word[end])) continue;
    ids = encode_part(word.substr(start, end - start), ids);
    start = end;
  }
  return start == 0 ? bpe_->merge(word, ids) : encode_part(word.substr(start), ids);
}

void WordCache::encode(std::span<const std::string_view> words, std::string_view text, std::vector<std::int32_t>& ids) {
  text_end_ = text.data() + text.size();
  // An entry's ids are copied whole, however few of them count.
  ids_.resize(std::max(ids_.size(), text.size() + Entry().ids.size()));
  std::int32_t* end = ids_.data();
  // The entries of a batch are fetched from memory together.
  constexpr std::size_t batch = 32;
  std::array<Key, batch> keys{};
  std::array<Entry*, batch> entries{};
  for (std::size_t first = 0; first < words.size(); first += batch) {
    const std::size_t count = std::min(batch, words.size() - first);
    for (std::size_t index = 0; index < count; ++index) {
      keys[index] = key_of(words[first + index].substr(0, max_key_bytes), /*is_part=*/false);
      entries[index] = &entry_for(keys[index]);
      __builtin_prefetch(entries[index]);
    }
    for (std::size_t index = 0; index < count; ++index) {
      const std::string_view word = words[first + index];
      const auto compute = [&] { return encode_new_word(word, end); };
      end = word.size() > max_key_bytes ? compute() : through(*entries[index], keys[index], end, compute);
    }
  }
  ids.insert(ids.end(), ids_.data(), end);
}

}  // namespace ringfuse::text
