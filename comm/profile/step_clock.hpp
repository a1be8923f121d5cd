#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <memory>
#include <vector>

#include <ringfuse/comm/profile/timeline.hpp>

namespace ringfuse::comm {

/// What the compute stream runs or waits for. `unsampled` is all of a step that is not profiled, except its checkpoint.
enum class Phase : std::uint8_t { input, forward, backward, exchange, optimizer, checkpoint, other, unsampled };

/// Measures the step-time breakdown: it divides all of the compute stream's time into phases. It records an event at
/// each change of phase and reads it two steps later. By then the event is complete, so the host never waits.
class StepClock {
 public:
  struct Reading {
    std::array<double, 8> seconds{};  ///< By phase.
    std::vector<double> exchanges;    ///< Seconds in the `exchange` phase, for each sampled step.
    std::vector<double> lead_times;   ///< By bucket: seconds from being full to the end of backward, summed over steps.
    std::int64_t marks = 0;
  };

  StepClock(Device& device, Timeline& timeline) : device_(device), timeline_(timeline) {}

  /// Enters the `input` phase. The device must have finished the step before the previous one.
  void begin_step(bool is_sampled);

  /// Returns the previous phase.
  Phase enter(Phase phase);
  void note_full_buckets(std::size_t count);

  /// Waits for the device and reads all events. Nothing is measured until `resume` or the next `begin_step`.
  void stop();
  void resume() { mark(is_sampled_ ? Phase::other : Phase::unsampled); }

  /// Returns the measurements since the last call, and clears them.
  Reading take();

  /// Creates events in advance, so that a steady-state step creates none.
  void reserve(std::size_t marks_per_step);

 private:
  struct Mark {
    std::unique_ptr<Event> event;
    std::int64_t step = 0;
    Phase phase = Phase::other;
    std::size_t full_buckets = 0;
  };

  void mark(Phase phase);
  void read_through(std::int64_t step);
  void finish_step_reading();

  Device& device_;
  Timeline& timeline_;
  std::deque<Mark> marks_;
  std::vector<std::unique_ptr<Event>> spare_events_;
  std::int64_t step_ = 0;
  bool is_sampled_ = false;
  Phase phase_ = Phase::other;
  std::size_t full_buckets_ = 0;
  Reading reading_;

  // Totals of the step whose events are being read.
  double exchange_seconds_ = 0;
  std::vector<double> lead_times_;
};

}  // namespace ringfuse::comm
