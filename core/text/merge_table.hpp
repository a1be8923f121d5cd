#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <vector>

#include <ringfuse/core/text/tokenizer_spec.hpp>

namespace ringfuse::text {

/// The rank of the merge of two ids. It is a cuckoo hash table, so a lookup reads two slots and has no branch to
/// mispredict.
class MergeTable {
 public:
  static constexpr std::int32_t no_merge = max_vocabulary;

  /// Of a pair that is listed twice, the later counts.
  explicit MergeTable(const std::vector<Merge>& merges);

  std::int32_t rank_of(std::int32_t left, std::int32_t right) const {
    const std::uint64_t key = key_of(left, right);
    // A slot with this key leaves its rank, and any other a larger number.
    const std::uint64_t least = std::min(slots_[slot_of(key, 0)] ^ key, slots_[slot_of(key, 1)] ^ key);
    return static_cast<std::int32_t>(std::min<std::uint64_t>(least, no_merge));
  }

 private:
  static constexpr unsigned id_bits = std::countr_zero(static_cast<unsigned>(max_vocabulary));
  static constexpr unsigned rank_bits = id_bits + 1;

  static std::uint64_t key_of(std::uint64_t left, std::uint64_t right) {
    return (left << id_bits | right) << rank_bits;
  }
  std::size_t slot_of(std::uint64_t key, std::size_t way) const { return (key >> rank_bits) * factors_[way] >> shift_; }
  bool insert(std::uint64_t key, std::uint64_t rank);

  std::vector<std::uint64_t> slots_;  ///< A key plus its rank.
  std::array<std::uint64_t, 2> factors_{};
  unsigned shift_ = 0;
};

}  // namespace ringfuse::text
