#pragma once

#include <algorithm>
#include <chrono>
#include <thread>

namespace ringfuse::comm {

/// How long to pause between polls. mpirun often gives a rank one core, so a poll takes time from the training.
class Backoff {
 public:
  using Clock = std::chrono::steady_clock;

  /// Call this after any progress.
  void reset() { last_progress_ = Clock::now(); }

  Clock::duration idle_time() const { return Clock::now() - last_progress_; }

  /// Zero means that the caller should only yield. `urgent` says that the rank has nothing else to do.
  Clock::duration pause(bool urgent) const {
    using std::chrono_literals::operator""us;
    const Clock::duration idle = idle_time();
    if (urgent && idle < 2000us) return {};
    // The pause is a fraction of the wait so far, so that sleeping adds little to any wait.
    return std::clamp<Clock::duration>(urgent ? idle / 32 : idle / 2, 50us, 1000us);
  }

  /// The pause for an idle rank that only forwards other ranks' messages.
  Clock::duration pause_while_listening() const {
    using std::chrono_literals::operator""us;
    return std::clamp<Clock::duration>(idle_time() / 8, 200us, 10000us);
  }

  /// Yields or sleeps once, on a thread that has nothing else to do.
  void wait() const {
    const Clock::duration time = pause(true);
    if (time == Clock::duration::zero()) return std::this_thread::yield();
    std::this_thread::sleep_for(time);
  }

 private:
  Clock::time_point last_progress_ = Clock::now();
};

}  // namespace ringfuse::comm
