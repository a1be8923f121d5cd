#include <algorithm>
#include <numeric>
#include <utility>

#include <fmt/format.h>

#include <ringfuse/comm/buckets/bucket_plan.hpp>
#include <ringfuse/core/error.hpp>

namespace ringfuse::comm {

std::int64_t default_bucket_bytes(std::int64_t gradient_bytes) {
  return std::clamp<std::int64_t>(gradient_bytes / 10, 128 << 10, BucketOptions().bucket_bytes);
}

std::vector<std::size_t> assign_buckets(std::span<const std::int64_t> tensor_bytes, const BucketOptions& options) {
  std::vector<std::size_t> bucket_of;
  bucket_of.reserve(tensor_bytes.size());
  std::size_t bucket = 0;
  std::int64_t filled = 0;
  for (const std::int64_t bytes : tensor_bytes) {
    bucket_of.push_back(bucket);
    filled += bytes;
    if (filled >= options.bucket_bytes || (bucket == 0 && filled >= options.first_bucket_bytes)) {
      ++bucket;
      filled = 0;
    }
  }
  return bucket_of;
}

BucketPlan::BucketPlan(std::vector<TensorSpec> tensors, BucketOptions options)
    : tensors_(std::move(tensors)), options_(options) {
  if (!is_floating(options.wire)) throw Error(fmt::format("gradients cannot be sent as {}", name_of(options.wire)));
  std::vector<std::int64_t> padded_bytes;
  padded_bytes.reserve(tensors_.size());
  for (const TensorSpec& tensor : tensors_) {
    padded_bytes.push_back(round_up(element_count(tensor.shape), alignment) * size_of(options.wire));
  }
  bucket_of_ = assign_buckets(padded_bytes, options);
  lay_out(1);
}

BucketPlan::BucketPlan(std::vector<TensorSpec> tensors, BucketOptions options, std::vector<std::size_t> bucket_of,
                       int ranks)
    : tensors_(std::move(tensors)), options_(options), bucket_of_(std::move(bucket_of)) {
  lay_out(ranks);
}

void BucketPlan::lay_out(int ranks) {
  const std::int64_t unit = std::lcm(alignment, std::int64_t{8} * ranks);
  for (std::size_t tensor = 0; tensor < tensors_.size(); ++tensor) {
    offsets_.push_back(size());
    if (bucket_of_[tensor] == buckets_.size()) buckets_.push_back({.elements = {offsets_.back(), 0}});
    Bucket& bucket = buckets_.back();
    bucket.elements.size += round_up(element_count(tensors_[tensor].shape), alignment);
    ++bucket.tensor_count;
    const bool ends_bucket = tensor + 1 == tensors_.size() || bucket_of_[tensor + 1] != bucket_of_[tensor];
    if (ends_bucket && ranks > 1) bucket.elements.size = std::max(unit, round_up(bucket.elements.size, unit));
  }
}

BucketTracker::BucketTracker(const BucketPlan& plan) : plan_(plan) { start_step(); }

void BucketTracker::mark_ready(std::size_t tensor) {
  if (is_ready(tensor)) {
    throw Error(fmt::format("the gradient of {} was marked ready twice in one step", plan_.tensors()[tensor].name));
  }
  ready_[tensor] = true;
  while (first_pending_ < ready_.size() && ready_[first_pending_]) ++first_pending_;
}

std::size_t BucketTracker::launchable() const {
  return first_pending_ < ready_.size() ? plan_.bucket_of(first_pending_) : plan_.buckets().size();
}

void BucketTracker::start_step() {
  ready_.assign(plan_.tensors().size(), false);
  first_pending_ = 0;
}

}  // namespace ringfuse::comm
