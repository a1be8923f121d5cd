#pragma once

#include <cstdint>

#include <ringfuse/core/dtype.hpp>

namespace ringfuse {
class Device;
class Event;
class Stream;
}  // namespace ringfuse

namespace ringfuse::comm {

/// Values in device memory, to be replaced by their mean over the ranks.
struct Reduction {
  float* values = nullptr;
  std::int64_t count = 0;
  DType wire = DType::fp32;
  Event* ready = nullptr;  ///< Recorded behind the work that writes the values; null if they are there.
};

/// Leaves the same bits on all ranks. It queues its device work on the stream that it was made with, and runs on the
/// engine's thread alone.
class Reducer {
 public:
  enum class Progress : std::uint8_t {
    waiting,
    moved,
    queued,    ///< All that was started is on the stream. It can still fail there, so poll now and then.
    finished,  ///< All that was started is on the stream, or done, and needs no more polls.
  };

  /// Ends what is in flight, without the other ranks.
  virtual ~Reducer() = default;

  /// All ranks start the same counts and wire types in the same order.
  virtual void start(const Reduction& reduction) = 0;

  /// Never blocks.
  virtual Progress poll() = 0;
};

}  // namespace ringfuse::comm
