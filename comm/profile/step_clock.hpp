#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <memory>
#include <vector>

#include <ringfuse/comm/profile/timeline.hpp>

namespace ringfuse::comm {

/// What the compute stream does or waits for. `unsampled` is a step that is not looked into, but for its checkpoint.
enum class Phase : std::uint8_t { input, forward, backward, exchange, optimizer, checkpoint, other, unsampled };

/// Cuts the compute stream's time into phases, without a gap. It records an event at each change, and reads it two
/// steps later. The host has seen a later one by then, so it never waits for these.
class StepClock {
 public:
  struct Reading {
    std::array<double, 8> seconds{};  ///< By phase.
    std::vector<double> exchanges;    ///< The seconds in that phase, for each sampled step.
    std::vector<double> leads;        ///< For each bucket, how long before the end of backward it was full; summed.
    std::int64_t marks = 0;
  };

  StepClock(Device& device, Timeline& timeline) : device_(device), timeline_(timeline) {}

  /// Enters `input`. The work of the step before the last must be known to be done.
  void begin_step(bool is_sampled);

  /// Returns the phase before.
  Phase enter(Phase phase);
  void note_full_buckets(std::size_t count);

  /// Waits for the device, and reads all. The clock then rests until the next step begins.
  void stop();

  /// Hands over what has been read since the last call.
  Reading take();

  /// So that a steady step makes no events.
  void reserve(std::size_t marks_in_a_step);

 private:
  struct Mark {
    std::unique_ptr<Event> event;
    std::int64_t step = 0;
    Phase phase = Phase::other;
    std::size_t full_buckets = 0;
  };

  void mark(Phase phase);
  void read_through(std::int64_t step);
  void end_reading_of_step();

  Device& device_;
  Timeline& timeline_;
  std::deque<Mark> marks_;
  std::vector<std::unique_ptr<Event>> spare_;
  std::int64_t step_ = 0;
  bool is_sampled_ = false;
  Phase phase_ = Phase::other;
  std::size_t full_buckets_ = 0;
  Reading reading_;

  // Of the step that is being read.
  double exchange_ = 0;
  std::vector<double> leads_;
};

}  // namespace ringfuse::comm
