#include <algorithm>
#include <utility>

#include <fmt/format.h>

#include <ringfuse/comm/buckets/bucket_plan.hpp>
#include <ringfuse/core/error.hpp>

namespace ringfuse::comm {

BucketPlan::BucketPlan(std::vector<TensorSpec> tensors, BucketOptions options)
    : tensors_(std::move(tensors)), options_(options) {
  if (!is_floating(options.wire)) throw Error(fmt::format("gradients cannot travel as {}", name_of(options.wire)));
  bool closed = true;
  for (const TensorSpec& tensor : tensors_) {
    const std::int64_t offset = size();
    if (closed) buckets_.push_back({.elements = {offset, 0}});
    Bucket& bucket = buckets_.back();
    bucket.elements.size += round_up(element_count(tensor.shape), alignment);
    ++bucket.tensor_count;
    offsets_.push_back(offset);
    bucket_of_.push_back(buckets_.size() - 1);

    const std::int64_t limit =
        buckets_.size() == 1 ? std::min(options.first_bucket_bytes, options.bucket_bytes) : options.bucket_bytes;
    closed = bucket.elements.size * size_of(options.wire) >= limit;
  }
}

BucketTracker::BucketTracker(const BucketPlan& plan) : plan_(plan) { start_step(); }

void BucketTracker::mark_ready(std::size_t tensor) {
  if (is_ready(tensor)) {
    throw Error(fmt::format("the gradient of {} was finished twice in one step", plan_.tensors()[tensor].name));
  }
  ready_[tensor] = true;
  while (first_missing_ < ready_.size() && ready_[first_missing_]) ++first_missing_;
}

std::size_t BucketTracker::launchable() const {
  return first_missing_ < ready_.size() ? plan_.bucket_of(first_missing_) : plan_.buckets().size();
}

void BucketTracker::start_step() {
  ready_.assign(plan_.tensors().size(), false);
  first_missing_ = 0;
}

}  // namespace ringfuse::comm
