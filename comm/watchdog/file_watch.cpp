#include <atomic>
#include <chrono>
#include <optional>
#include <system_error>
#include <thread>
#include <utility>

#include <ringfuse/comm/watchdog/file_use.hpp>
#include <ringfuse/comm/watchdog/file_watch.hpp>

namespace ringfuse::comm {

bool FileRate::add(double elapsed, std::int64_t bytes) {
  time_ += elapsed;
  std::erase_if(samples_, [this](const Sample& sample) { return sample.time <= time_ - window_; });
  if (bytes == 0 || elapsed > window_) return false;  // After such a pause, nothing tells when they moved.
  samples_.push_back({time_, bytes});
  double sum = 0;
  for (const Sample& sample : samples_) sum += static_cast<double>(sample.bytes);
  return sum >= least_bytes_per_s * window_;
}

struct FileWatch::Looks {
  explicit Looks(double window) : rate(window) {}

  void look() noexcept {
    try {
      FileUse use = FileUse::now();
      const auto now = std::chrono::steady_clock::now();
      const std::chrono::duration<double> elapsed = now - std::exchange(last_time, now);
      moved = last && rate.add(elapsed.count(), bytes_moved(*last, use));
      last = std::move(use);
    } catch (const std::exception&) {
      last.reset();
    }
    is_looking = false;
  }

  std::atomic<bool> is_looking = false;  ///< Meanwhile, the rest belongs to the look's thread.
  FileRate rate;
  std::optional<FileUse> last;
  std::chrono::steady_clock::time_point last_time;
  bool moved = false;
};

FileWatch::FileWatch(double window) : looks_(std::make_shared<Looks>(window)) {}

bool FileWatch::files_move() {
  if (looks_->is_looking.exchange(true)) return false;
  const bool moved = std::exchange(looks_->moved, false);
  try {
    std::thread(&Looks::look, looks_).detach();
  } catch (const std::system_error&) {
    looks_->is_looking = false;  // A limit on threads is no reason to end the job.
  }
  return moved;
}

}  // namespace ringfuse::comm
