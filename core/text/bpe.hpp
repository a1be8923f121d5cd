#pragma once

#include <array>
#include <bitset>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include <ringfuse/core/text/merge_table.hpp>

namespace ringfuse::text {

/// Byte-pair encoding of one word: it starts from the bytes, and keeps applying the merge of the lowest rank, at the
/// leftmost place where that fits.
class Bpe {
 public:
  explicit Bpe(const TokenizerSpec& spec);

  /// Writes the ids to `ids`, which has room for one for each byte, and returns their end.
  std::int32_t* merge(std::string_view bytes, std::int32_t* ids) const;

  /// The word's id, if the tokenizer has `ignore_merges` and the word is in its vocabulary.
  std::optional<std::int32_t> whole_word(std::string_view word) const;

  /// Whether any token has these bytes side by side. If none has, the two sides can be merged on their own.
  bool may_join(char before, char after) const { return neighbours_[pair_index(before, after)]; }

  /// Whether the byte has no token, and is left out.
  bool drops(char byte) const { return byte_ids_[static_cast<unsigned char>(byte)] < 0 && !unknown_id_; }

 private:
  struct WordHash : std::hash<std::string_view> {
    using is_transparent = void;
  };

  static constexpr std::int32_t no_merge = MergeTable::no_merge;
  static constexpr std::size_t max_short_word = 128;

  static std::size_t pair_index(char before, char after) {
    return static_cast<unsigned char>(before) * std::size_t{256} + static_cast<unsigned char>(after);
  }

  std::size_t spell(std::string_view bytes, std::int32_t* ids) const;
  std::int32_t* merge_short(std::string_view bytes, std::int32_t* ids) const;
  std::int32_t* merge_long(std::string_view bytes, std::int32_t* ids) const;

  std::array<std::int32_t, 256> byte_ids_{};  ///< -1 for a byte that has no token.
  std::optional<std::int32_t> unknown_id_;
  bool fuse_unknown_;

  MergeTable merges_;
  std::vector<std::int32_t> byte_pair_ranks_;
  std::vector<std::int32_t> merged_ids_;  ///< By rank.
  std::bitset<1 << 16> neighbours_;
  std::unordered_map<std::string, std::int32_t, WordHash, std::equal_to<>> whole_words_;
};

}  // namespace ringfuse::text
