#include <utility>

#include <ringfuse/core/device.hpp>
#include <ringfuse/core/kernels/kernel.hpp>
#include <ringfuse/optim/square_sums.hpp>

namespace ringfuse::optim {

SquareSums::SquareSums(Device& device, FlatLayout layout, std::int64_t rows)
    : layout_(std::move(layout)), by_segment_(Tensor::empty(device, {rows, layout_.segments})) {
  if (layout_.sum_over_ranks) by_tensor_ = Tensor::empty(device, {rows, layout_.tensors});
}

void SquareSums::add_up(std::int64_t row, const kernels::UpdateTarget& target, const float* values,
                        const float* scale) const {
  by_segment_.stream().launch(kernels::SegmentSquares{values, target.segments, target.segment_count, scale,
                                                      by_segment_.rows({row, 1}).data<float>()});
}

SquareSums::Parts SquareSums::finish(const kernels::UpdateTarget& target) const {
  if (!by_tensor_) return {by_segment_.data<float>(), target.segments, target.segment_count};
  by_tensor_.zero();
  for (std::int64_t row = 0; row < by_tensor_.shape()[0]; ++row) {
    by_tensor_.stream().launch(kernels::ForEach<kernels::SumByTensor>{
        target.segment_count,
        {target.segments, target.segment_count, by_segment_.rows({row, 1}).data<float>(),
         by_tensor_.rows({row, 1}).data<float>()}});
  }
  layout_.sum_over_ranks(by_tensor_);
  return {by_tensor_.data<float>(), layout_.whole_tensors.data<kernels::Segment>(), layout_.tensors};
}

}  // namespace ringfuse::optim
