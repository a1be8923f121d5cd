#pragma once

#include <atomic>
#include <filesystem>
#include <memory>
#include <string>

#include <ringfuse/core/io/file.hpp>
#include <ringfuse/launch/checkpoint/folder_lost.hpp>

namespace ringfuse::comm {
class Ticker;
}

namespace ringfuse::launch {

/// Keeps other live jobs out of a folder. The kernel drops an `flock` when its job dies, but cluster file systems are
/// often mounted without locks, or with locks that hold on one node only. So the lock file also names its holder, which
/// keeps incrementing a heartbeat counter in it.
class FolderLock {
 public:
  static constexpr const char* file_name = ".lock";

  struct Timing {
    double heartbeat_seconds = 2;  ///< The time between heartbeats.
    double timeout_seconds = 12;   ///< A holder this long without a heartbeat is dead, unless `flock` shows otherwise.
  };

  /// Throws InputError if a live job holds the lock, and a StorageError if the folder cannot be written.
  FolderLock(const std::filesystem::path& folder, Timing timing);
  ~FolderLock();

  /// Throws FolderLost if another job has taken the lock over, as it may after a long suspension. Thread-safe.
  void require_held() const;

  /// The same, but it reads the lock file at most once per heartbeat.
  void require_recently_held() const;

 private:
  /// Returns whether it got an `flock` too.
  bool acquire(const Timing& timing);
  void write_heartbeat(int count) const;

  std::filesystem::path path_;
  std::string holder_;  ///< Two lines: a description of this job, and the machine that holds its `flock`.
  double trusted_seconds_;
  mutable std::atomic<double> checked_at_ = 0;
  std::unique_ptr<io::File> file_;
  std::unique_ptr<comm::Ticker> ticker_;
};

}  // namespace ringfuse::launch
