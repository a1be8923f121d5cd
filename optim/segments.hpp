#pragma once

#include <cstdint>
#include <vector>

#include <ringfuse/core/kernels/update.hpp>
#include <ringfuse/core/tensor.hpp>

namespace ringfuse::optim {

/// A table of kernels::Segment, while it is put together on the host.
class SegmentTable {
 public:
  /// Cuts a range of a flat buffer into segments. Returns their places in the table.
  Range add(Range elements, std::size_t tensor, bool decays = false);

  /// [segments, bytes]. It has at least one, which may be empty, so that no launch is.
  Tensor upload(Device& device) const;

 private:
  std::vector<kernels::Segment> segments_;
};

}  // namespace ringfuse::optim
