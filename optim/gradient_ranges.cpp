#include <algorithm>
#include <cstring>
#include <numeric>

#include <ringfuse/comm/engine/collectives.hpp>
#include <ringfuse/core/kernels/kernel.hpp>
#include <ringfuse/optim/gradient_ranges.hpp>

namespace ringfuse::optim {

using kernels::magnitude_count;

double TensorRanges::share_of(kernels::Magnitude magnitude) const {
  const double all = std::accumulate(counts.begin(), counts.end(), 0.0);
  return all > 0 ? static_cast<double>(counts.at(static_cast<std::size_t>(magnitude))) / all : 0;
}

GradientRanges::GradientRanges(comm::Engine& engine, const comm::BucketPlan& plan, const kernels::UpdateTarget& target)
    : engine_(engine),
      plan_(plan),
      target_(target),
      counts_(Tensor::zeros(engine.device(), {target.segment_count, magnitude_count}, DType::int64)) {
  for (const comm::TensorSpec& tensor : plan.tensors()) {
    segments_.push_back({segments_.empty() ? 0 : segments_.back().end(),
                         divide_up(element_count(tensor.shape), kernels::Segment::max_count)});
  }
}

void GradientRanges::count(std::size_t tensor) const {
  const Range own = segments_.at(tensor);
  counts_.stream().launch(kernels::SegmentRanges{target_.gradients, target_.segments + own.begin, own.size,
                                                 counts_.rows(own).data<std::int64_t>()});
}

void GradientRanges::restore(std::span<const TensorRanges> earlier) const {
  std::vector<std::int64_t> counts(counts_.size());
  for (std::size_t tensor = 0; tensor < earlier.size(); ++tensor) {
    const Range own = segments_.at(tensor);
    if (own.size > 0) std::ranges::copy(earlier[tensor].counts, counts.begin() + own.begin * magnitude_count);
  }
  counts_.copy_from(
      Tensor::from_bytes(counts_.device(), counts_.shape(), DType::int64, std::as_bytes(std::span(counts))));
}

std::vector<TensorRanges> GradientRanges::totals() const {
  const Tensor sums = Tensor::from_bytes(engine_.host(), counts_.shape(), DType::int64, counts_.to_bytes());
  comm::all_reduce(engine_, "(gradient ranges)", sums, {.op = comm::ReduceOp::sum}).wait();
  std::vector<std::int64_t> counts(sums.size());
  std::memcpy(counts.data(), sums.to_bytes().data(), sums.bytes());

  std::vector<TensorRanges> totals;
  for (const Range own : segments_) {
    TensorRanges& total = totals.emplace_back(TensorRanges{plan_.tensors()[totals.size()].name});
    for (std::int64_t i = own.begin * magnitude_count; i < own.end() * magnitude_count; ++i)
      total.counts.at(i % magnitude_count) += counts[i];
  }
  return totals;
}

}  // namespace ringfuse::optim
