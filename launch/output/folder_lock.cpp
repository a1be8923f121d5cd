#include <algorithm>
#include <array>
#include <cerrno>
#include <chrono>
#include <cstdlib>
#include <optional>
#include <thread>

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <ringfuse/comm/watchdog/ticker.hpp>
#include <ringfuse/core/error.hpp>
#include <ringfuse/core/io/folder.hpp>
#include <ringfuse/core/machine.hpp>
#include <ringfuse/core/stopwatch.hpp>
#include <ringfuse/launch/output/folder_lock.hpp>
#include <ringfuse/launch/output/result_files.hpp>

namespace ringfuse::launch {
namespace {

constexpr std::string_view lock_opening = "process ";

std::string describe_slurm_job() {
  const char* job = std::getenv("SLURM_JOB_ID");
  return job != nullptr ? fmt::format(", SLURM job {}", job) : "";
}

std::string describe_this_job() {
  std::array<char, 256> host{};
  gethostname(host.data(), host.size() - 1);
  return fmt::format("{}{} on {}{}", lock_opening, getpid(), host.data(), describe_slurm_job());
}

/// Then the holder is being killed, if it is not dead.
bool is_from_before_a_requeue(const std::string& contents) {
  const char* restarts = std::getenv("SLURM_RESTART_COUNT");
  const std::string job = describe_slurm_job();
  return restarts != nullptr && std::string_view(restarts) != "0" && !job.empty() &&
         contents.find(job + '\n') != std::string::npos;
}

/// Nothing if the file is gone. It is opened anew, since only that makes NFS look at the server.
std::optional<std::string> lock_contents(const std::filesystem::path& path) {
  try {
    return io::read_start(path, 1024);
  } catch (const InputError&) {
    return io::path_exists(path) ? std::optional(io::read_start(path, 1024)) : std::nullopt;
  }
}

bool is_named(const io::File& file, const std::filesystem::path& path) {
  struct stat opened {};
  io::call_with_retries(io::Action::read, path, [&] { return fstat(file.descriptor(), &opened); });
  const io::FileStatus named = io::status_of(path);
  return named.type != io::FileType::none && named.inode == opened.st_ino;
}

bool comes_true_within(double seconds, const auto& condition) {
  for (const Stopwatch stopwatch; !condition(); std::this_thread::sleep_for(std::chrono::milliseconds(50))) {
    if (stopwatch.seconds() > seconds) return false;
  }
  return true;
}

}  // namespace

FolderLock::FolderLock(const std::filesystem::path& folder, Timing timing)
    : path_(folder / ".lock"), trusted_seconds_(timing.beat) {
  holder_ = fmt::format("{}\n{}\n", describe_this_job(), take(timing) ? machine_identity() : "no flock");
  write_beat(0);
  ticker_ = std::make_unique<comm::Ticker>([this, timing, beat = 0](double elapsed) mutable {
    if (elapsed >= timing.beat / 2) write_beat(++beat);
    return timing.beat;
  });
}

FolderLock::~FolderLock() {
  ticker_.reset();
  try {
    if (is_named(*file_, path_)) io::remove_file(path_);
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the next job takes it over.
  }
}

bool FolderLock::take(const Timing& timing) {
  const auto contents = [this] { return lock_contents(path_).value_or(""); };
  const auto refuse = [&] {
    const std::string other = contents();
    const std::string message =
        fmt::format("another job{} is writing to {}. Wait for it, or choose another --out",
                    other.empty() ? "" : fmt::format(" ({:.200})", other.substr(0, other.find('\n'))),
                    path_.parent_path().string());
    if (is_from_before_a_requeue(other)) throw Error(message);  // The batch script then tries again.
    throw InputError(message);
  };
  bool has_flock = false;
  const auto try_flock = [&] {
    file_ = std::make_unique<io::File>(path_, O_WRONLY | O_CREAT | O_NOFOLLOW | O_NONBLOCK);
    bool is_taken = false;
    io::call(io::Action::write, path_, [&] {
      has_flock = flock(file_->descriptor(), LOCK_EX | LOCK_NB) == 0;
      is_taken = !has_flock && errno == EWOULDBLOCK;
      return 0;
    });
    return !is_taken && is_named(*file_, path_);
  };
  const bool is_free = comes_true_within(timing.beat, try_flock);  // A job that was just killed takes a moment.

  const std::string found = contents();
  if (found.empty() && is_free) return has_flock;
  if (!lock_opening.starts_with(found.substr(0, std::min(found.find('\0'), lock_opening.size()))))
    refuse_to_overwrite(path_);
  // A server keeps a dead node's flock, so only one from this machine says anything about its holder.
  const bool is_from_here = found.find(fmt::format("\n{}\n", machine_identity())) != std::string::npos;
  if (is_from_here && !is_free && !is_from_before_a_requeue(found)) refuse();
  const auto has_changed = [&] { return contents() != found; };
  if (!(is_from_here && has_flock) && comes_true_within(timing.patience, has_changed) && !contents().empty()) refuse();
  io::remove_file(path_);  // Should its holder wake up, it finds that its file has lost the name.
  if (!try_flock()) refuse();
  return has_flock;
}

void FolderLock::write_beat(int beat) const {
  const auto write_to = [&](const io::File& file) {
    file.write_at(0, fmt::format("{}{:010}\n", holder_, beat));
    if (beat > 0) file.sync();
  };
  try {
    try {
      write_to(*file_);
    } catch (const io::StorageError& error) {
      if (error.code() == ESTALE && lock_contents(path_).value_or("").starts_with(holder_)) write_to({path_, O_WRONLY});
    }
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the writes that matter will report it.
  }
}

void FolderLock::require_held() const {
  std::optional<std::string> contents = "";
  try {
    contents = lock_contents(path_);
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): a failed call is no sign of another job.
  }
  const bool is_gone = !contents;
  const std::string found = contents.value_or("");
  if (!is_gone && holder_.starts_with(std::string_view(found).substr(0, holder_.size()))) {
    checked_at_ = seconds_since_launch();
    return;
  }
  throw FolderLost(
      fmt::format("{} has taken {} over, as this one showed no sign of life. Run the command again once that has ended",
                  is_gone ? "its lock is gone: it was removed, or another job"
                          : fmt::format("another job ({:.200})", found.substr(0, found.find('\n'))),
                  path_.parent_path().string()));
}

void FolderLock::require_recently_held() const {
  if (seconds_since_launch() - checked_at_ > trusted_seconds_) require_held();
}

}  // namespace ringfuse::launch
