#pragma once

#include <cerrno>
#include <chrono>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>

#include <ringfuse/core/error.hpp>

// Storage fails in three ways. Bad content, or a path that cannot be read, is an InputError. A failing system call is
// retried for a while, and is then a StorageError. A call that hangs shows in `longest_call`.

namespace ringfuse::io {

enum class Action : std::uint8_t { read, list, write, rename, remove };

/// A system call has failed. The stored data may be intact, so never truncate, move or remove a file because of this.
class StorageError : public Error {
 public:
  StorageError(Action action, const std::filesystem::path& path, int code);

  /// As in "cannot write run/run.json: Input/output error". The message adds a remedy.
  const std::string& cause() const { return cause_; }
  int code() const { return code_; }
  bool is_disk_full() const { return code_ == ENOSPC || code_ == EDQUOT; }

  /// The file system works but denies the call, so a retry cannot help.
  bool is_permanent() const;

 private:
  friend class Retries;
  StorageError(Action action, int code, std::string cause);

  Action action_;
  int code_;
  std::string cause_;
  bool was_retried_ = false;
};

/// The message for the current errno.
std::string last_system_error();

/// Throws an InputError or a StorageError for the current errno.
[[noreturn]] void throw_failure(Action action, const std::filesystem::path& path);

/// Marks this thread as inside a storage call for its lifetime, so that `longest_call` sees it. `path` must outlive it.
class WatchedCall {
 public:
  WatchedCall(Action action, const std::filesystem::path& path);
  ~WatchedCall();
  WatchedCall(const WatchedCall&) = delete;
  WatchedCall& operator=(const WatchedCall&) = delete;
};

struct PendingCall {
  std::string description;  ///< As in "reading data/1.png".
  double seconds = 0;
};

/// The oldest unfinished call of any thread. This never waits for storage, so that its caller can enforce a deadline.
std::optional<PendingCall> longest_call();

/// For a thread that writes a log: its calls have no deadline, and its failures do not shorten other threads' retries.
void exempt_this_thread(bool retries);

/// Makes one system call, which returns a negative number and sets errno if it fails.
template <class Call>
auto call(Action action, const std::filesystem::path& path, const Call& system_call) {
  const WatchedCall watched(action, path);
  while (true) {
    const auto result = system_call();
    if (result >= 0) return result;
    if (errno != EINTR) throw_failure(action, path);
  }
}

inline constexpr double default_retry_seconds = 10;

/// How long a failing call is tried again, in the whole process. A full disk gets a fifth of it.
double retry_seconds();
void set_retry_seconds(double seconds);

/// The back-off of one retry loop.
class Retries {
 public:
  /// Sleeps before the next try and returns true, or returns false if the error is final.
  bool wait_after(StorageError& error);

 private:
  int failures_ = 0;
  std::chrono::steady_clock::time_point first_failure_;
};

/// `work` must be safe to run again after any of its calls has failed.
template <class Work>
auto with_retries(const Work& work) {
  for (Retries retries;;) {
    try {
      return work();
    } catch (StorageError& error) {
      if (!retries.wait_after(error)) throw;
    }
  }
}

template <class Call>
auto call_with_retries(Action action, const std::filesystem::path& path, const Call& system_call) {
  return with_retries([&] { return call(action, path, system_call); });
}

}  // namespace ringfuse::io
