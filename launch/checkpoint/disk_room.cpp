#include <ringfuse/core/io/folder.hpp>
#include <ringfuse/launch/checkpoint/disk_room.hpp>

namespace ringfuse::launch {

bool DiskRoom::make_room(const CheckpointStore::Retention& retention) {
  if (removed_in_vain_ >= 2) return false;  // Others take all that is freed.
  *logs_are_paused_ = true;
  if (!checkpoints_.remove_oldest(retention)) return false;
  has_run_short_ = true;
  ++removed_in_vain_;
  return true;
}

void DiskRoom::write(std::int64_t bytes, const CheckpointStore::Retention& retention,
                     const std::function<void()>& write) {
  constexpr std::int64_t slack = std::int64_t{64} << 20;  // File systems fill up before their count says so.
  try {
    const bool has_made_room = has_run_short_ && io::free_bytes(out_) < bytes && make_room(retention);
    try {
      write();
    } catch (const io::StorageError& error) {
      // The error alone is no reason to remove anything, unless it is about a quota, which nothing else shows.
      const bool is_full = error.code() == EDQUOT || (error.code() == ENOSPC && io::free_bytes(out_) < bytes + slack);
      if (!is_full || has_made_room || !make_room(retention)) throw;
      write();
    }
  } catch (const std::exception&) {
    resume_logs();
    throw;
  }
  removed_in_vain_ = 0;
}

}  // namespace ringfuse::launch
