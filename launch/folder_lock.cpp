#include <array>
#include <cerrno>
#include <chrono>
#include <cstdlib>
#include <fstream>
#include <thread>

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <ringfuse/comm/watchdog/ticker.hpp>
#include <ringfuse/core/error.hpp>
#include <ringfuse/launch/folder_lock.hpp>
#include <ringfuse/launch/machine.hpp>
#include <ringfuse/launch/stopwatch.hpp>

namespace ringfuse::launch {
namespace {

std::string describe_this_job() {
  std::array<char, 256> host{};
  gethostname(host.data(), host.size() - 1);
  const char* job = std::getenv("SLURM_JOB_ID");
  return fmt::format("process {} on {}{}", getpid(), host.data(),
                     job != nullptr ? fmt::format(", SLURM job {}", job) : "");
}

/// It opens the file anew, since only that makes NFS look at the server.
std::string lock_contents(const std::filesystem::path& path) {
  std::string text(1024, '\0');
  text.resize(std::ifstream(path).read(text.data(), std::ssize(text)).gcount());
  return text;
}

bool is_named(const io::File& file, const std::filesystem::path& path) {
  struct stat opened {};
  struct stat named {};
  return fstat(file.descriptor(), &opened) == 0 && stat(path.c_str(), &named) == 0 && opened.st_ino == named.st_ino;
}

bool comes_true_within(double seconds, const auto& condition) {
  for (const Stopwatch stopwatch; !condition(); std::this_thread::sleep_for(std::chrono::milliseconds(50))) {
    if (stopwatch.seconds() > seconds) return false;
  }
  return true;
}

}  // namespace

FolderLock::FolderLock(const std::filesystem::path& folder, Timing timing)
    : path_(folder / ".lock"),
      holder_(fmt::format("{}\n{}\n", describe_this_job(), machine_identity())),
      trusted_seconds_(timing.beat) {
  take(timing);
  write_beat(0);
  ticker_ = std::make_unique<comm::Ticker>([this, timing, beat = 0](double elapsed) mutable {
    if (elapsed >= timing.beat / 2) write_beat(++beat);
    return timing.beat;
  });
}

FolderLock::~FolderLock() {
  ticker_.reset();
  if (is_named(*file_, path_)) unlink(path_.c_str());
}

void FolderLock::take(const Timing& timing) {
  const auto refuse = [this] {
    const std::string other = lock_contents(path_);
    throw InputError(fmt::format("another job{} is writing to {}. Wait for it, or choose another --out",
                                 other.empty() ? "" : fmt::format(" ({:.200})", other.substr(0, other.find('\n'))),
                                 path_.parent_path().string()));
  };
  bool has_flock = false;
  const auto try_flock = [&] {
    file_ = std::make_unique<io::File>(path_, O_WRONLY | O_CREAT);
    has_flock = flock(file_->descriptor(), LOCK_EX | LOCK_NB) == 0;
    return (has_flock || errno != EWOULDBLOCK) && is_named(*file_, path_);
  };
  if (!comes_true_within(timing.beat, try_flock)) refuse();  // A job that was just killed takes a moment to let go.

  const std::string found = lock_contents(path_);
  if (found.empty()) return;
  const bool is_surely_dead = has_flock && found.find(fmt::format("\n{}\n", machine_identity())) != std::string::npos;
  const auto has_changed = [&] { return lock_contents(path_) != found; };
  if (!is_surely_dead && comes_true_within(timing.patience, has_changed) && !lock_contents(path_).empty()) refuse();
  unlink(path_.c_str());  // Should its holder wake up, it finds that its file has lost the name.
  if (!try_flock()) refuse();
}

/// A full disk is no reason to stop here: the `flock` holds, and the writes that matter will report it.
void FolderLock::write_beat(int beat) const {
  const std::string text = fmt::format("{}{:010}\n", holder_, beat);
  if (pwrite(file_->descriptor(), text.data(), text.size(), 0) > 0 && beat > 0) fdatasync(file_->descriptor());
}

void FolderLock::require_held() const {
  const std::string found = lock_contents(path_);
  const bool is_gone = found.empty() && access(path_.c_str(), F_OK) != 0 && errno == ENOENT;
  if (!is_gone && (found.empty() || found.starts_with(holder_))) {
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
