#include <ringfuse/core/io/folder.hpp>
#include <ringfuse/launch/checkpoint/disk_full_handler.hpp>

namespace ringfuse::launch {

bool DiskFullHandler::free_space(const CheckpointStore::Retention& retention) {
  if (removals_ >= 2) return false;  // Something else takes all the space that is freed.
  *logs_are_paused_ = true;
  if (!checkpoints_.remove_oldest(retention)) return false;
  has_freed_space_ = true;
  ++removals_;
  return true;
}

void DiskFullHandler::write(std::int64_t bytes, const CheckpointStore::Retention& retention,
                            const std::function<void()>& write) {
  constexpr std::int64_t slack = std::int64_t{64} << 20;  // A file system can be full while it reports free space.
  try {
    const bool has_freed_first = has_freed_space_ && io::free_bytes(out_) < bytes && free_space(retention);
    try {
      write();
    } catch (const io::StorageError& error) {
      // ENOSPC may be spurious, so the free space must confirm it. Nothing can confirm a quota.
      const bool is_full = error.code() == EDQUOT || (error.code() == ENOSPC && io::free_bytes(out_) < bytes + slack);
      if (!is_full || has_freed_first || !free_space(retention)) throw;
      write();
    }
  } catch (const std::exception&) {
    resume_logs();
    throw;
  }
  removals_ = 0;
}

}  // namespace ringfuse::launch
