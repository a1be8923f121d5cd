#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include <ringfuse/optim/parameter_store.hpp>
#include <ringfuse/optim/sharding/access_trace.hpp>

namespace ringfuse::optim {

struct ShardOptions {
  int stage = 1;  ///< ZeRO's: 1 shards the optimizer's state and master weights, 2 gradients too, and 3 weights too.
  int rank = 0;
  int ranks = 1;
  DType compute_type = DType::fp32;
  comm::BucketOptions fusion{};
};

/// Lays all parameters out in buckets, of each of which rank r owns part r. A rank's shard is its parts in a row, those
/// of the trained buckets first.
class ShardPlan {
 public:
  struct Bucket {
    Range elements;
    Range tensors;
    DType type = DType::fp32;  ///< In which its weights are gathered: fp32 if an op reads one of them so.
    bool is_trained = true;
    bool is_small = false;  ///< It has the vectors, such as biases. They are gathered and reduced once in a step.
    std::string gather_name{};
    std::string reduction_name{};
  };

  ShardPlan(const AccessTrace& trace, const ShardOptions& options);

  const ShardOptions& options() const { return options_; }
  const std::vector<Bucket>& buckets() const { return buckets_; }

  /// The tensors are in backward order, the trained ones first.
  const comm::BucketPlan& all() const { return all_; }
  const comm::BucketPlan& trained() const { return trained_; }

  /// The place in the plan of the tensor that has this place in the trace.
  std::size_t tensor_of(std::size_t traced) const { return tensor_of_.at(traced); }

  /// Whether every rank keeps the bucket's weights.
  bool stays(std::size_t bucket) const { return options_.stage < 3 || buckets_[bucket].is_small; }

  /// Where a tensor lies in its bucket.
  Range in_bucket(std::size_t tensor) const;

  /// Where a rank's part of a bucket lies in its shard.
  Range in_shard(std::size_t bucket) const;

  OwnPart part_of(std::size_t tensor, int rank) const;
  OwnPart own_part(std::size_t tensor) const { return part_of(tensor, options_.rank); }

 private:
  ShardOptions options_;
  std::vector<std::size_t> tensor_of_;
  std::vector<Bucket> buckets_;
  comm::BucketPlan all_{{}, {}};
  comm::BucketPlan trained_{{}, {}};
};

}  // namespace ringfuse::optim
