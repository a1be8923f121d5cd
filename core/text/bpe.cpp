#include <algorithm>
#include <queue>

#include <ringfuse/core/text/bpe.hpp>

namespace ringfuse::text {

Bpe::Bpe(const TokenizerSpec& spec)
    : unknown_id_(spec.pipeline.unknown_id),
      fuse_unknown_(spec.pipeline.fuse_unknown),
      merges_(spec.merges),
      byte_pair_ranks_(1 << 16, no_merge) {
  for (const Merge& merge : spec.merges) merged_ids_.push_back(merge.merged);
  byte_ids_.fill(-1);
  for (const auto& [token, id] : spec.vocabulary) {
    const std::optional<std::string> bytes = bytes_spelled_by(token);
    if (!bytes) continue;
    if (bytes->size() == 1) byte_ids_[static_cast<unsigned char>(bytes->front())] = id;
    for (std::size_t at = 1; at < bytes->size(); ++at) neighbours_.set(pair_index((*bytes)[at - 1], (*bytes)[at]));
    if (spec.pipeline.ignore_merges) whole_words_.emplace(*bytes, id);
  }
  for (std::size_t pair = 0; pair < neighbours_.size(); ++pair) {
    const std::int32_t left = byte_ids_[pair / 256];
    const std::int32_t right = byte_ids_[pair % 256];
    // The bytes around one that is left out become neighbours.
    if (left < 0 || right < 0) {
      neighbours_.set(pair);
    } else {
      byte_pair_ranks_[pair] = merges_.rank_of(left, right);
    }
  }
}

std::optional<std::int32_t> Bpe::whole_word(std::string_view word) const {
  if (whole_words_.empty()) return std::nullopt;
  const auto found = whole_words_.find(word);
  return found == whole_words_.end() ? std::nullopt : std::optional(found->second);
}

std::int32_t* Bpe::merge(std::string_view bytes, std::int32_t* ids) const {
  const auto has_token = [&](unsigned char byte) { return byte_ids_[byte] >= 0; };
  const bool is_short = bytes.size() <= max_short_word && std::ranges::all_of(bytes, has_token);
  return is_short ? merge_short(bytes, ids) : merge_long(bytes, ids);
}

/// Searches all pairs for each merge, which is quadratic but has few branches.
std::int32_t* Bpe::merge_short(std::string_view bytes, std::int32_t* ids) const {
  const auto count = static_cast<std::int32_t>(bytes.size());
  // A token is kept at the place of its first byte. Its key is the rank of its merge with the next, and that place.
  constexpr std::int32_t places = 256;
  constexpr std::int32_t none = no_merge * places;
  std::array<std::int32_t, max_short_word> keys;
  std::array<std::uint8_t, max_short_word> next;
  std::array<std::uint8_t, max_short_word + 1> before;
  for (std::int32_t at = 0; at < count; ++at) {
    ids[at] = byte_ids_[static_cast<unsigned char>(bytes[at])];
    next[at] = at + 1;
    before[at + 1] = at;
  }
  for (std::int32_t at = 0; at + 1 < count; ++at)
    keys[at] = byte_pair_ranks_[pair_index(bytes[at], bytes[at + 1])] * places + at;
  keys[count - 1] = none;
  while (true) {
    std::int32_t best = none;
    for (std::int32_t at = 0; at < count; at += 2)
      best = std::min(best, std::min(keys[at], keys[std::min(at + 1, count - 1)]));
    if (best == none) break;
    const std::int32_t at = best % places;
    const std::int32_t after = next[next[at]];
    ids[at] = merged_ids_[best / places];
    keys[next[at]] = none;
    next[at] = after;
    before[after] = at;
    keys[at] = after < count ? merges_.rank_of(ids[at], ids[after]) * places + at : none;
    if (at > 0) keys[before[at]] = merges_.rank_of(ids[before[at]], ids[at]) * places + before[at];
  }
  std::int32_t* end = ids;
  for (std::int32_t at = 0; at < count; at = next[at]) *end++ = ids[at];
  return end;
}

/// Writes the ids before any merge, and returns their count.
std::size_t Bpe::spell(std::string_view bytes, std::int32_t* ids) const {
  std::size_t count = 0;
  bool follows_unknown = false;
  for (const unsigned char byte : bytes) {
    const std::int32_t id = byte_ids_[byte];
    if (id >= 0) ids[count++] = id;
    if (id < 0 && unknown_id_ && !(follows_unknown && fuse_unknown_)) ids[count++] = *unknown_id_;
    follows_unknown = id < 0;
  }
  return count;
}

/// Keeps the possible merges in a heap. One that has been overtaken is passed over when it comes up.
std::int32_t* Bpe::merge_long(std::string_view bytes, std::int32_t* ids) const {
  const auto count = static_cast<std::uint32_t>(spell(bytes, ids));
  std::vector<std::uint32_t> next(count);
  std::vector<std::uint32_t> before(count + 1);
  std::vector<std::int32_t> ranks(count);
  std::priority_queue<std::uint64_t, std::vector<std::uint64_t>, std::greater<>> candidates;
  const auto consider = [&](std::uint32_t at) {
    ranks[at] = next[at] < count ? merges_.rank_of(ids[at], ids[next[at]]) : no_merge;
    if (ranks[at] != no_merge) candidates.push(static_cast<std::uint64_t>(ranks[at]) << 32U | at);
  };
  for (std::uint32_t at = 0; at < count; ++at) {
    next[at] = at + 1;
    before[at + 1] = at;
    consider(at);
  }
  while (!candidates.empty()) {
    const auto rank = static_cast<std::int32_t>(candidates.top() >> 32U);
    const auto at = static_cast<std::uint32_t>(candidates.top());
    candidates.pop();
    if (ranks[at] != rank) continue;
    ids[at] = merged_ids_[rank];
    ranks[next[at]] = no_merge;
    next[at] = next[next[at]];
    before[next[at]] = at;
    consider(at);
    if (at > 0) consider(before[at]);
  }
  std::int32_t* end = ids;
  for (std::uint32_t at = 0; at < count; at = next[at]) *end++ = ids[at];
  return end;
}

}  // namespace ringfuse::text
