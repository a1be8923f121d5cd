#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include <ringfuse/comm/profile/timeline.hpp>
#include <ringfuse/comm/profile/transfer_log.hpp>

namespace ringfuse::comm {

class CoreWait;

/// What the compute stream runs or waits for. `unsampled` is all of a step that is not profiled, except its checkpoint.
enum class Phase : std::uint8_t { input, forward, backward, exchange, optimizer, checkpoint, other, unsampled };

/// Measures the step-time breakdown: it divides all of the compute stream's time into phases. It records an event at
/// each change of phase and reads it two steps later. By then the event is complete, so the host never waits.
/// Thread-safe, since PyTorch runs backward on a thread of its own.
class StepClock {
 public:
  struct Reading {
    std::array<double, 8> seconds{};  ///< By phase.
    std::vector<double> exchanges;    ///< Seconds in the `exchange` phase, for each sampled step.
    std::vector<double> lead_times;   ///< By bucket: seconds from being full to the end of backward, summed over steps.
    std::int64_t marks = 0;
    double core_wait_in_exchange = 0;
  };

  StepClock(Device& device, Timeline& timeline) : device_(&device), timeline_(timeline) {}

  /// It waits if the device has not finished the step before the previous one.
  void begin_step(bool is_sampled, Phase first = Phase::input);

  bool is_sampled() const { return is_sampled_; }

  /// Returns the previous phase.
  Phase enter(Phase phase);
  void note_full_buckets(std::size_t count);

  /// Waits for the device and reads all events. Nothing is measured until `resume` or the next `begin_step`.
  void stop();
  void resume();

  /// As `stop`, but leaves out the step that has begun.
  void stop_before_step();

  /// Returns the measurements since the last call, and clears them.
  Reading take();

  /// Creates events in advance, so that a steady-state step creates none.
  void reserve(std::size_t marks_per_step);

  /// Switches from the CPU to a GPU.
  void move_to(Device& device);

  /// Also measures the waits for a core within the `exchange` phase, unless `meter` is null.
  void split_core_wait(const CoreWait* meter);

  /// Logs the collectives of the next `steps` steps.
  void log_transfers(std::int64_t steps);
  bool logs_transfers() const { return logs_transfers_.load(std::memory_order_relaxed); }
  void note_submitted(const void* key, Transfer transfer);

  /// A null key stands for all collectives that are in flight.
  void note_needed(const void* key);

  /// Call it after `stop`.
  std::vector<Transfer> typical_transfers();

 private:
  struct Mark {
    std::unique_ptr<Event> event;
    std::int64_t step = 0;
    bool is_sampled = false;
    Phase phase = Phase::other;
    std::size_t full_buckets = 0;
    std::vector<TransferLog::Note> notes{};
  };

  // These need `mutex_`.
  Phase enter_locked(Phase phase);
  void mark(Phase phase);
  void read_through(std::int64_t step);
  void finish_step_reading();
  void read_all();

  std::mutex mutex_;
  Device* device_;
  Timeline& timeline_;
  std::deque<Mark> marks_;
  std::vector<std::unique_ptr<Event>> spare_events_;
  std::int64_t step_ = 0;
  std::atomic<bool> is_sampled_ = false;
  Phase phase_ = Phase::other;
  std::size_t full_buckets_ = 0;
  Reading reading_;

  const CoreWait* core_wait_ = nullptr;
  std::optional<double> core_wait_before_exchange_;

  std::atomic<bool> logs_transfers_ = false;
  std::int64_t first_logged_step_ = 0;
  std::int64_t last_logged_step_ = -2;
  TransferLog transfers_;
  double seconds_outside_exchange_ = 0;

  // Totals of the step whose events are being read.
  std::int64_t last_read_step_ = 0;
  double exchange_seconds_ = 0;
  std::vector<double> lead_times_;
};

}  // namespace ringfuse::comm
