#pragma once

#include <cstdint>
#include <functional>

#include <ringfuse/core/kernels/update.hpp>
#include <ringfuse/core/tensor.hpp>

namespace ringfuse::optim {

/// How this rank's flat buffers divide into tensors.
struct FlatLayout {
  std::int64_t tensors = 0;
  std::int64_t segments = 0;

  // Both are set only if the buffers are shards.
  Tensor whole_tensors{};  ///< A kernels::Segment that stands for each tensor.
  std::function<void(const Tensor&)> sum_over_ranks{};
};

/// The sums of squares behind a norm, of whole tensors even where a rank has only a shard. Each row is for one buffer.
class SquareSums {
 public:
  /// The sums of row r start at `sums + r * count`. They have the same bits on all ranks.
  struct Parts {
    const float* sums;
    const kernels::Segment* segments;
    std::int64_t count;
  };

  SquareSums() = default;
  SquareSums(Device& device, FlatLayout layout, std::int64_t rows);

  /// Queues the pass over one of the target's buffers. `scale` is optional, and divides each value.
  void add_up(std::int64_t row, const kernels::UpdateTarget& target, const float* values, const float* scale) const;

  /// Collective. Call it after `add_up` for every row.
  Parts finish(const kernels::UpdateTarget& target) const;

 private:
  FlatLayout layout_;
  Tensor by_segment_;
  Tensor by_tensor_;
};

}  // namespace ringfuse::optim
