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
/// often mounted without locks, or with locks that hold on one node only. So the lock file also says who has it, and
/// that job keeps changing a counter in it.
class FolderLock {
 public:
  struct Timing {
    double beat = 2;       ///< Seconds between changes.
    double patience = 12;  ///< After this long without one, a holder that `flock` cannot vouch for counts as dead.
  };

  /// Throws InputError if a live job has it, and a StorageError if the folder cannot be written.
  FolderLock(const std::filesystem::path& folder, Timing timing);
  ~FolderLock();

  /// Throws FolderLost if another job took this one for dead, as it may after a long suspension. Thread-safe.
  void require_held() const;

  /// The same, but it trusts a recent look at the file.
  void require_recently_held() const;

 private:
  /// Returns whether it has an `flock`.
  bool take(const Timing& timing);
  void write_beat(int beat) const;

  std::filesystem::path path_;
  std::string holder_;  ///< Two lines: the job in words, and the machine that has its `flock`.
  double trusted_seconds_;
  mutable std::atomic<double> checked_at_ = 0;
  std::unique_ptr<io::File> file_;
  std::unique_ptr<comm::Ticker> ticker_;
};

}  // namespace ringfuse::launch
