#pragma once

#include <cstdint>

#include <ringfuse/core/tensor.hpp>

namespace ringfuse::comm {

/// Averages fp32 buffers over all ranks, in place, leaving the same bits on each. It queues its device work on the
/// stream that it was made with, and runs on the engine's thread alone.
class Reducer {
 public:
  enum class Progress : std::uint8_t {
    waiting,
    moved,
    finished,  ///< For all that was started, nothing is left but work on the stream.
  };

  virtual ~Reducer() = default;

  /// All ranks start the same sizes and wire types in the same order.
  virtual void start(const Tensor& values, DType wire) = 0;

  /// Never blocks.
  virtual Progress poll() = 0;
};

}  // namespace ringfuse::comm
