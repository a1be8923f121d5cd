#pragma once

#include <algorithm>
#include <chrono>
#include <thread>

namespace ringfuse::comm {

/// How long to pause between polls. mpirun often gives a rank one core, so a poll takes time from the training.
class Backoff {
 public:
  using Clock = std::chrono::steady_clock;

  /// Call when something has moved.
  void reset() { last_progress_ = Clock::now(); }

  Clock::duration idle_time() const { return Clock::now() - last_progress_; }

  /// Zero means: only yield. `urgent` is for when the rank has nothing else to do.
  Clock::duration pause(bool urgent) const {
    using std::chrono_literals::operator""us;
    const Clock::duration idle = idle_time();
    if (urgent && idle < 2000us) return {};
    // In proportion to the wait so far, so that sleeping lengthens no wait by much.
    return std::clamp<Clock::duration>(urgent ? idle / 32 : idle / 2, 50us, 1000us);
  }

  /// For a rank that only passes on what others may send.
  Clock::duration pause_while_listening() const {
    using std::chrono_literals::operator""us;
    return std::clamp<Clock::duration>(idle_time() / 8, 200us, 10000us);
  }

  /// For a thread with nothing else to do.
  void wait() const {
    const Clock::duration time = pause(true);
    if (time == Clock::duration::zero()) return std::this_thread::yield();
    std::this_thread::sleep_for(time);
  }

 private:
  Clock::time_point last_progress_ = Clock::now();
};

}  // namespace ringfuse::comm
