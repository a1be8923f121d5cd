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

#include <ringfuse/comm/watchdog/job_record.hpp>
#include <ringfuse/comm/watchdog/ticker.hpp>
#include <ringfuse/core/error.hpp>
#include <ringfuse/core/io/folder.hpp>
#include <ringfuse/core/machine.hpp>
#include <ringfuse/core/wait_timer.hpp>
#include <ringfuse/launch/output/folder_lock.hpp>
#include <ringfuse/launch/output/own_file.hpp>

namespace ringfuse::launch {
namespace {

constexpr std::string_view lock_prefix = "process ";

/// As in ", SLURM job 7"; empty without the variable.
std::string describe_variable(const char* label, const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? fmt::format(", {} {}", label, value) : "";
}

std::string describe_slurm_job() { return describe_variable("SLURM job", "SLURM_JOB_ID"); }
std::string describe_run() { return describe_variable("ringfuse run", comm::run_id_variable); }

std::string describe_this_job() {
  std::array<char, 256> host{};
  gethostname(host.data(), host.size() - 1);
  return fmt::format("{}{} on {}{}{}", lock_prefix, getpid(), host.data(), describe_run(), describe_slurm_job());
}

bool has_restarted(const char* count_variable) {
  const char* restarts = std::getenv(count_variable);
  return restarts != nullptr && std::string_view(restarts) != "0";
}

/// Whether the holder is an earlier start of this SLURM job, and so is dead or being killed.
bool is_from_before_a_requeue(const std::string& contents) {
  const std::string job = describe_slurm_job();
  return has_restarted("SLURM_RESTART_COUNT") && !job.empty() && contents.find(job + '\n') != std::string::npos;
}

/// Whether the holder is an earlier start of this `ringfuse run`, which has killed it or lost its host.
bool is_from_before_a_restart(const std::string& contents) {
  const std::string run = describe_run();
  return has_restarted(comm::restart_count_variable) && !run.empty() && contents.find(run) != std::string::npos;
}

/// Returns nothing if the file is gone. It reopens the file, since only that makes NFS ask the server.
std::optional<std::string> lock_contents(const std::filesystem::path& path) {
  try {
    return io::read_start(path, 1024);
  } catch (const InputError&) {
    return io::path_exists(path) ? std::optional(io::read_start(path, 1024)) : std::nullopt;
  }
}

/// Whether the path still leads to the open file.
bool is_at_path(const io::File& file, const std::filesystem::path& path) {
  struct stat opened {};
  io::call_with_retries(io::Action::read, path, [&] { return fstat(file.descriptor(), &opened); });
  const io::FileStatus named = io::status_of(path);
  return named.type != io::FileType::none && named.inode == opened.st_ino;
}

bool poll_until(double seconds, const auto& condition) {
  for (WaitTimer timer(seconds); !condition(); std::this_thread::sleep_for(std::chrono::milliseconds(50))) {
    if (timer.seconds() > seconds) return false;
  }
  return true;
}

}  // namespace

FolderLock::FolderLock(const std::filesystem::path& folder, Timing timing)
    : path_(folder / file_name), trusted_seconds_(timing.heartbeat_seconds) {
  holder_ = fmt::format("{}\n{}\n", describe_this_job(), acquire(timing) ? machine_identity() : "no flock");
  write_heartbeat(0);
  ticker_ = std::make_unique<comm::Ticker>([this, timing, count = 0](double elapsed) mutable {
    if (elapsed >= timing.heartbeat_seconds / 2) write_heartbeat(++count);
    return timing.heartbeat_seconds;
  });
}

FolderLock::~FolderLock() {
  ticker_.reset();
  try {
    if (is_at_path(*file_, path_)) io::remove_file(path_);
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the next job takes it over.
  }
}

bool FolderLock::acquire(const Timing& timing) {
  const auto contents = [this] { return lock_contents(path_).value_or(""); };
  const auto throw_in_use = [&] {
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
    return !is_taken && is_at_path(*file_, path_);
  };
  if (is_from_before_a_restart(contents())) io::remove_file(path_);
  // A job that was just killed may hold its flock for a moment longer.
  const bool is_free = poll_until(timing.heartbeat_seconds, try_flock);

  const std::string found = contents();
  if (found.empty() && is_free) return has_flock;
  if (!lock_prefix.starts_with(found.substr(0, std::min(found.find('\0'), lock_prefix.size()))))
    throw_not_overwritten(path_, "is not ringfuse's");
  // A server keeps a dead node's flock, so only one from this machine says anything about its holder.
  const bool is_from_here = found.find(fmt::format("\n{}\n", machine_identity())) != std::string::npos;
  if (is_from_here && !is_free && !is_from_before_a_requeue(found)) throw_in_use();
  const auto has_changed = [&] { return contents() != found; };
  if (!(is_from_here && has_flock) && poll_until(timing.timeout_seconds, has_changed) && !contents().empty())
    throw_in_use();
  io::remove_file(path_);  // If the holder wakes up, it finds another file at this path.
  if (!try_flock()) throw_in_use();
  return has_flock;
}

void FolderLock::write_heartbeat(int count) const {
  const auto write_to = [&](const io::File& file) {
    file.write_at(0, fmt::format("{}{:010}\n", holder_, count));
    if (count > 0) file.sync();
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
      fmt::format("{} has taken {} over, because this job missed its heartbeats. Run the command again once the other "
                  "job has ended",
                  is_gone ? "the lock file is gone: it was removed, or another job"
                          : fmt::format("another job ({:.200})", found.substr(0, found.find('\n'))),
                  path_.parent_path().string()));
}

void FolderLock::require_recently_held() const {
  if (seconds_since_launch() - checked_at_ > trusted_seconds_) require_held();
}

}  // namespace ringfuse::launch
