#pragma once

#include <atomic>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>

#include <ringfuse/launch/checkpoint/store.hpp>

namespace ringfuse::launch {

/// Keeps a run going on a nearly full disk, by removing older checkpoints.
class DiskFullHandler {
 public:
  explicit DiskFullHandler(const std::filesystem::path& out) : out_(out), checkpoints_(out) {}

  /// Calls `write`. If the disk is full, it removes one checkpoint, which is as large as anything that a run writes,
  /// and retries. The logs then pause until `resume_logs`, so that they do not take the freed space.
  void write(std::int64_t bytes, const CheckpointStore::Retention& retention, const std::function<void()>& write);
  void resume_logs() { *logs_are_paused_ = false; }

  std::shared_ptr<const std::atomic<bool>> logs_are_paused() const { return logs_are_paused_; }
  bool has_freed_space() const { return has_freed_space_; }

 private:
  bool free_space(const CheckpointStore::Retention& retention);

  std::filesystem::path out_;
  CheckpointStore checkpoints_;
  std::shared_ptr<std::atomic<bool>> logs_are_paused_ = std::make_shared<std::atomic<bool>>();
  bool has_freed_space_ = false;
  int removals_ = 0;  ///< Checkpoints removed since the last successful write.
};

}  // namespace ringfuse::launch
