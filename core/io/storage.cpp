#include <algorithm>
#include <array>
#include <atomic>
#include <mutex>
#include <system_error>
#include <thread>
#include <utility>
#include <vector>

#include <fmt/format.h>

#include <ringfuse/core/io/storage.hpp>

namespace ringfuse::io {
namespace {

using Clock = std::chrono::steady_clock;

struct Words {
  const char* plain;
  const char* ongoing;
};

Words words_for(Action action) {
  constexpr std::array<Words, 5> words{
      {{"read", "reading"}, {"list", "listing"}, {"write", "writing"}, {"rename", "renaming"}, {"remove", "removing"}}};
  return words.at(static_cast<std::size_t>(action));
}

bool only_reads(Action action) { return action == Action::read || action == Action::list; }

/// Lists the permanent errors, since file systems have few codes for those and many for transient trouble.
bool is_permanent_error(int code) {
  constexpr std::array codes{EACCES, EEXIST, EFBIG,   EINVAL,    EISDIR, ELOOP, EMFILE, EMLINK, ENAMETOOLONG,
                             ENOENT, ENXIO,  ENOTDIR, ENOTEMPTY, EPERM,  EROFS, ESPIPE, EXDEV};
  return std::ranges::find(codes, code) != codes.end();
}

const char* remedy_for(int code) {
  if (code == ENOSPC || code == EDQUOT) return "Free some space, and run the command again";
  if (code == EFBIG) return "Raise ulimit -f";
  if (code == EMFILE) return "Raise ulimit -Hn, or use fewer files";
  return is_permanent_error(code) ? "Check the path and its permissions"
                                  : "The file system is failing: run the command again once it works";
}

std::string cause_of(Action action, const std::filesystem::path& path, int code) {
  return fmt::format("cannot {} {}: {}", words_for(action).plain, path.string(), std::generic_category().message(code));
}

double seconds_from(Clock::time_point start) { return std::chrono::duration<double>(Clock::now() - start).count(); }

/// What one thread is waiting for.
struct Caller {
  Caller();
  ~Caller();

  std::mutex mutex;
  const std::filesystem::path* path = nullptr;
  Action action = Action::read;
  Clock::time_point start;
  bool is_exempt = false;
  bool retries = true;
};

/// Global, since threads and mounts belong to the process.
struct StorageState {
  std::mutex mutex;
  std::vector<Caller*> callers;
  std::atomic<double> retry_seconds = default_retry_seconds;
  std::array<std::optional<Clock::time_point>, 3> gave_up;  ///< When retries last ran out: read, write, full disk.
};

/// Never destroyed, since a thread whose call hangs may outlast `main`.
StorageState& storage_state() {
  static auto* const state = new StorageState;
  return *state;
}

Caller::Caller() {
  const std::scoped_lock lock(storage_state().mutex);
  storage_state().callers.push_back(this);
}

Caller::~Caller() {
  const std::scoped_lock lock(storage_state().mutex);
  std::erase(storage_state().callers, this);
}

Caller& this_caller() {
  thread_local Caller caller;
  return caller;
}

}  // namespace

StorageError::StorageError(Action action, const std::filesystem::path& path, int code)
    : StorageError(action, code, cause_of(action, path, code)) {}

StorageError::StorageError(Action action, int code, std::string cause)
    : Error(fmt::format("{}. {}", cause, remedy_for(code))), action_(action), code_(code), cause_(std::move(cause)) {}

bool StorageError::is_permanent() const { return is_permanent_error(code_); }

std::string last_system_error() { return std::generic_category().message(errno); }

void throw_failure(Action action, const std::filesystem::path& path) {
  const int code = errno;
  if (only_reads(action) && is_permanent_error(code))
    throw InputError(fmt::format("{}. {}", cause_of(action, path, code), remedy_for(code)));
  throw StorageError(action, path, code);
}

WatchedCall::WatchedCall(Action action, const std::filesystem::path& path) {
  Caller& caller = this_caller();
  if (caller.is_exempt) return;
  const std::scoped_lock lock(caller.mutex);
  caller.path = &path;
  caller.action = action;
  caller.start = Clock::now();
}

WatchedCall::~WatchedCall() {
  Caller& caller = this_caller();
  const std::scoped_lock lock(caller.mutex);
  caller.path = nullptr;
}

std::optional<PendingCall> longest_call() {
  std::optional<PendingCall> longest;
  const std::scoped_lock all(storage_state().mutex);
  for (Caller* caller : storage_state().callers) {
    const std::scoped_lock lock(caller->mutex);
    if (caller->path == nullptr) continue;
    const double seconds = seconds_from(caller->start);
    if (!longest || seconds > longest->seconds)
      longest = {fmt::format("{} {}", words_for(caller->action).ongoing, caller->path->string()), seconds};
  }
  return longest;
}

void exempt_this_thread(bool retries) {
  this_caller().is_exempt = true;
  this_caller().retries = retries;
}

double retry_seconds() { return storage_state().retry_seconds; }
void set_retry_seconds(double seconds) { storage_state().retry_seconds = seconds; }

bool Retries::wait_after(StorageError& error) {
  constexpr int fewest_tries = 3;
  if (error.was_retried_ || error.is_permanent() || !this_caller().retries) return false;
  if (failures_++ == 0) first_failure_ = Clock::now();
  {
    const std::scoped_lock lock(storage_state().mutex);
    auto& gave_up = storage_state().gave_up.at(only_reads(error.action_) ? 0 : error.is_disk_full() ? 2 : 1);
    // When storage is down for good, each of a thousand files must not take the whole time again.
    const bool is_known = gave_up && seconds_from(*gave_up) < retry_seconds();
    const double allowed = is_known ? 0 : retry_seconds() / (error.is_disk_full() ? 5 : 1);
    if (failures_ >= fewest_tries && seconds_from(first_failure_) >= allowed) {
      if (!this_caller().is_exempt) gave_up = Clock::now();
      error.was_retried_ = true;
      return false;
    }
  }
  std::this_thread::sleep_for(std::chrono::milliseconds(2U << static_cast<unsigned>(std::min(failures_, 8))));
  return true;
}

}  // namespace ringfuse::io
