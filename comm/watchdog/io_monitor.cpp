#include <atomic>
#include <chrono>
#include <optional>
#include <system_error>
#include <thread>
#include <utility>

#include <ringfuse/comm/watchdog/io_counters.hpp>
#include <ringfuse/comm/watchdog/io_monitor.hpp>

namespace ringfuse::comm {

bool IoRate::add(double elapsed, std::int64_t bytes) {
  time_ += elapsed;
  std::erase_if(samples_, [this](const Sample& sample) { return sample.time <= time_ - window_; });
  if (bytes == 0 || elapsed > window_) return false;  // After a long gap, the rate is unknown.
  samples_.push_back({time_, bytes});
  double sum = 0;
  for (const Sample& sample : samples_) sum += static_cast<double>(sample.bytes);
  return sum >= min_bytes_per_s * window_;
}

struct IoMonitor::Sampler {
  explicit Sampler(double window) : rate(window) {}

  void sample() noexcept {
    try {
      IoCounters counters = IoCounters::now();
      const auto now = std::chrono::steady_clock::now();
      const std::chrono::duration<double> elapsed = now - std::exchange(last_time, now);
      moved = last && rate.add(elapsed.count(), bytes_moved(*last, counters));
      last = std::move(counters);
    } catch (const std::exception&) {
      last.reset();
    }
    is_sampling = false;
  }

  std::atomic<bool> is_sampling = false;  ///< While set, the other members belong to the sampling thread.
  IoRate rate;
  std::optional<IoCounters> last;
  std::chrono::steady_clock::time_point last_time;
  bool moved = false;
};

IoMonitor::IoMonitor(double window) : sampler_(std::make_shared<Sampler>(window)) {}

bool IoMonitor::is_active() {
  if (sampler_->is_sampling.exchange(true)) return false;
  const bool moved = std::exchange(sampler_->moved, false);
  try {
    std::thread(&Sampler::sample, sampler_).detach();
  } catch (const std::system_error&) {
    sampler_->is_sampling = false;  // A limit on threads is no reason to end the job.
  }
  return moved;
}

}  // namespace ringfuse::comm
