#pragma once

#include <cstddef>
#include <vector>

#include <ringfuse/optim/sharding/shard_plan.hpp>

namespace ringfuse::optim {

/// This rank's shard of the fp32 master weights, and the whole buckets that it has at the moment.
class ShardedWeights {
 public:
  /// The plan must outlive it.
  ShardedWeights(Device& device, const ShardPlan& plan);

  const Tensor& master() const { return master_; }

  /// Writes a tensor's part of the shard, and its place in a bucket that is here.
  void assign(std::size_t tensor, const Tensor& value);

  /// Rounds the trained part of the shard to the compute type.
  void round() const;

  /// The buffer for a bucket's all-gather, with this rank's part filled in. It is the bucket's own if that is here.
  Tensor pack(std::size_t bucket);

  /// The bucket, or no tensor.
  const Tensor& whole(std::size_t bucket) const { return buckets_[bucket].values; }
  void hold(std::size_t bucket, Tensor whole);

  /// Tensors that were copied from `value` keep the memory alive.
  void release(std::size_t bucket) { hold(bucket, {}); }

  // These need the tensor's bucket. Another type than the bucket's is converted from it, and only `value_as` frees a
  // large tensor's conversion before the bucket changes.
  const Tensor& value(std::size_t tensor, DType type);
  Tensor value_as(std::size_t tensor, DType type);

  /// The bytes that it keeps between steps.
  std::int64_t bytes() const;

 private:
  /// In the bucket's own type, and in the other of fp32 and the compute type.
  struct BothTypes {
    Tensor values;
    Tensor converted;
  };

  const ShardPlan& plan_;
  Tensor master_;
  std::vector<BothTypes> buckets_;
  std::vector<BothTypes> tensors_;
};

}  // namespace ringfuse::optim
