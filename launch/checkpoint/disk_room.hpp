#pragma once

#include <atomic>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>

#include <ringfuse/launch/checkpoint/store.hpp>

namespace ringfuse::launch {

/// Keeps a run moving on a disk that is nearly full, at the cost of older checkpoints.
class DiskRoom {
 public:
  explicit DiskRoom(const std::filesystem::path& out) : out_(out), checkpoints_(out) {}

  /// If `write` finds the disk full, this removes one checkpoint, which is as large as anything that a run writes, and
  /// calls it again. The logs are then paused until `resume_logs`, or they would take that room.
  void write(std::int64_t bytes, const CheckpointStore::Retention& retention, const std::function<void()>& write);
  void resume_logs() { *logs_are_paused_ = false; }

  std::shared_ptr<const std::atomic<bool>> logs_are_paused() const { return logs_are_paused_; }
  bool has_run_short() const { return has_run_short_; }

 private:
  bool make_room(const CheckpointStore::Retention& retention);

  std::filesystem::path out_;
  CheckpointStore checkpoints_;
  std::shared_ptr<std::atomic<bool>> logs_are_paused_ = std::make_shared<std::atomic<bool>>();
  bool has_run_short_ = false;
  int removed_in_vain_ = 0;  ///< Since the last write that succeeded.
};

}  // namespace ringfuse::launch
