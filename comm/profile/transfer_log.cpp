#include <algorithm>
#include <utility>

#include <ringfuse/comm/profile/transfer_log.hpp>

namespace ringfuse::comm {

TransferLog::Note TransferLog::submit(const void* key, std::int64_t step, Transfer transfer) {
  unawaited_[key] = entries_.size();
  entries_.emplace_back(step, std::move(transfer));
  return {entries_.size() - 1};
}

std::vector<TransferLog::Note> TransferLog::wait_for(const void* key) {
  const auto [first, last] =
      key != nullptr ? unawaited_.equal_range(key) : std::pair(unawaited_.begin(), unawaited_.end());
  std::vector<Note> notes;
  for (auto each = first; each != last; ++each) notes.push_back({each->second, /*is_wait=*/true});
  unawaited_.erase(first, last);
  return notes;
}

void TransferLog::set_time(const Note& note, double seconds) {
  Transfer& transfer = entries_.at(note.entry).second;
  (note.is_wait ? transfer.needed : transfer.submitted) = seconds;
}

std::vector<Transfer> TransferLog::typical_step() const {
  std::vector<std::pair<double, std::int64_t>> lengths;
  for (const auto& [step, start] : starts_) {
    // A step's last collectives may be waited for in the next one, so that must have been logged too.
    if (starts_.contains(step + std::min<std::int64_t>(2, std::ssize(starts_) - 1)) && starts_.contains(step + 1))
      lengths.emplace_back(std::max(starts_.at(step + 1) - start, 1e-9), step);
  }
  if (lengths.empty()) return {};
  std::ranges::sort(lengths);
  const auto [length, typical] = lengths[(lengths.size() - 1) / 2];
  const double start = starts_.at(typical);
  std::vector<Transfer> transfers;
  for (const auto& [step, logged] : entries_) {
    if (step != typical) continue;
    Transfer& transfer = transfers.emplace_back(logged);
    transfer.submitted = std::max(logged.submitted - start, 0.0) / length;
    if (logged.needed != Transfer::never) transfer.needed = std::max(logged.needed - start, 0.0) / length;
  }
  return transfers;
}

}  // namespace ringfuse::comm
