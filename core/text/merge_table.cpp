#include <random>
#include <utility>

#include <ringfuse/core/text/merge_table.hpp>

namespace ringfuse::text {
namespace {

constexpr std::uint64_t free_slot = MergeTable::no_merge;

}  // namespace

MergeTable::MergeTable(const std::vector<Merge>& merges) {
  std::mt19937_64 random;
  // Filling fails now and then, and starts again with other hash functions and in the end a larger table.
  for (std::size_t tries = 0, rank = 0; slots_.empty() || rank < merges.size(); ++tries) {
    slots_.assign(std::bit_ceil(merges.size() * (10 + tries) / 4 + 2), free_slot);
    shift_ = 64 - std::countr_zero(slots_.size());
    factors_ = {random() | 1U, random() | 1U};
    rank = 0;
    while (rank < merges.size() && insert(key_of(merges[rank].left, merges[rank].right), rank)) ++rank;
  }
}

bool MergeTable::insert(std::uint64_t key, std::uint64_t rank) {
  constexpr int max_evictions = 500;
  std::uint64_t entry = key | rank;
  const bool is_in_second = (slots_[slot_of(key, 1)] ^ key) < no_merge;
  std::size_t slot = slot_of(key, is_in_second ? 1 : 0);
  for (int eviction = 0; eviction < max_evictions; ++eviction) {
    std::swap(entry, slots_[slot]);
    if (entry == free_slot || (eviction == 0 && (entry ^ key) < no_merge)) return true;
    slot = slot_of(entry, slot == slot_of(entry, 0) ? 1 : 0);
  }
  return false;
}

}  // namespace ringfuse::text
