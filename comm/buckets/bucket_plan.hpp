#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include <ringfuse/core/dtype.hpp>
#include <ringfuse/core/shape.hpp>

namespace ringfuse::comm {

struct TensorSpec {
  std::string name;
  Shape shape;
};

struct BucketOptions {
  DType wire = DType::fp32;  ///< The type in which gradients are sent.

  /// A bucket is closed once it has this many bytes on the wire. With 0, each tensor is sent alone.
  std::int64_t bucket_bytes = std::int64_t{16} << 20;

  /// The first bucket is closed sooner, so that the wire is busy early in backward.
  std::int64_t first_bucket_bytes = std::int64_t{256} << 10;
};

/// A tenth of the gradients' bytes on the wire, from 128 KiB to 16 MiB. The last bucket cannot overlap with backward,
/// so a small model needs small buckets to hide most of its communication.
std::int64_t default_bucket_bytes(std::int64_t gradient_bytes);

/// Returns each tensor's bucket, counted from 0. Tensors fill the buckets in order, and none is split. The sizes are in
/// bytes, so `options.wire` is not read. This rule serves both BucketPlan and `ringfuse_plan_buckets`.
std::vector<std::size_t> assign_buckets(std::span<const std::int64_t> tensor_bytes, const BucketOptions& options);

/// Lays out all gradients in one flat buffer, and cuts it into buckets. The plan depends on the shapes and the options
/// alone, never on timing, so all ranks and all reruns add in the same order.
class BucketPlan {
 public:
  /// Tensors start at multiples of this many elements: 256 bytes in a 16-bit copy of the buffer, as cuBLAS prefers.
  static constexpr std::int64_t alignment = 128;

  struct Bucket {
    Range elements;
    std::size_t tensor_count = 0;
  };

  /// `tensors` are in the order in which backward is expected to finish them.
  BucketPlan(std::vector<TensorSpec> tensors, BucketOptions options);

  /// With the caller's buckets, which are padded so that each of `ranks` equal parts starts at a multiple of 8.
  BucketPlan(std::vector<TensorSpec> tensors, BucketOptions options, std::vector<std::size_t> bucket_of, int ranks);

  const std::vector<TensorSpec>& tensors() const { return tensors_; }
  const BucketOptions& options() const { return options_; }
  const std::vector<Bucket>& buckets() const { return buckets_; }
  std::int64_t offset_of(std::size_t tensor) const { return offsets_.at(tensor); }
  std::size_t bucket_of(std::size_t tensor) const { return bucket_of_.at(tensor); }

  /// The number of elements in the flat buffer, padding included.
  std::int64_t size() const { return buckets_.empty() ? 0 : buckets_.back().elements.end(); }

 private:
  void lay_out(int ranks);

  std::vector<TensorSpec> tensors_;
  BucketOptions options_;
  std::vector<Bucket> buckets_;
  std::vector<std::int64_t> offsets_;
  std::vector<std::size_t> bucket_of_;
};

/// Tracks which of a step's gradients are ready; they may arrive in any order. A bucket is launchable when it and all
/// before it are full, so every rank launches in the same order.
class BucketTracker {
 public:
  explicit BucketTracker(const BucketPlan& plan);

  /// Throws if the tensor is ready already.
  void mark_ready(std::size_t tensor);
  bool is_ready(std::size_t tensor) const { return ready_.at(tensor); }

  /// How many buckets, from the first, are launchable.
  std::size_t launchable() const;

  /// The first tensor that is not ready, or the number of tensors if all are.
  std::size_t first_pending() const { return first_pending_; }

  void start_step();

 private:
  const BucketPlan& plan_;
  std::vector<bool> ready_;
  std::size_t first_pending_ = 0;
};

}  // namespace ringfuse::comm
