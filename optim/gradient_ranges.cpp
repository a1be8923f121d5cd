#include <algorithm>
#include <cstring>
#include <numeric>

#include <ringfuse/comm/engine/collectives.hpp>
#include <ringfuse/core/kernels/kernel.hpp>
#include <ringfuse/optim/gradient_ranges.hpp>
#include <ringfuse/optim/segments.hpp>

namespace ringfuse::optim {

using kernels::magnitude_count;

double TensorRanges::share_of(kernels::Magnitude magnitude) const {
  const double all = std::accumulate(counts.begin(), counts.end(), 0.0);
  return all > 0 ? static_cast<double>(counts.at(static_cast<std::size_t>(magnitude))) / all : 0;
}

GradientRanges::GradientRanges(comm::Engine& engine, const comm::BucketPlan& plan) : engine_(engine), plan_(plan) {
  SegmentTable table;
  for (const comm::TensorSpec& tensor : plan.tensors())
    segments_.push_back(table.add({0, element_count(tensor.shape)}, segments_.size()));
  table_ = table.upload(engine.device());
  counts_ = Tensor::zeros(engine.device(), {table_.shape()[0], magnitude_count}, DType::int64);
}

void GradientRanges::count(std::size_t tensor, const Tensor& gradient) const {
  const Range own = segments_.at(tensor);
  counts_.stream().launch(kernels::SegmentRanges{gradient.data<float>(), table_.rows(own).data<kernels::Segment>(),
                                                 own.size, counts_.rows(own).data<std::int64_t>()});
}

void GradientRanges::restore(std::span<const TensorRanges> earlier) const {
  std::vector<std::int64_t> counts(counts_.size());
  for (const auto& tensor : earlier) {
    const auto found = std::ranges::find(plan_.tensors(), tensor.name, &comm::TensorSpec::name);
    const Range own = found != plan_.tensors().end() ? segments_[found - plan_.tensors().begin()] : Range();
    if (own.size > 0) std::ranges::copy(tensor.counts, counts.begin() + own.begin * magnitude_count);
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
