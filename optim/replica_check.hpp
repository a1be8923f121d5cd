#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include <ringfuse/comm/buckets/bucket_plan.hpp>
#include <ringfuse/comm/engine/engine.hpp>
#include <ringfuse/core/kernels/update.hpp>

namespace ringfuse::optim {

/// Compares checksums of the ranks' weights, which should have the same bits.
class ReplicaCheck {
 public:
  /// The target's buffers and the plan must outlive it.
  ReplicaCheck(comm::Engine& engine, const comm::BucketPlan& plan, const kernels::UpdateTarget& target);
  ~ReplicaCheck();

  /// Queues the checksums of the weights as they are after this step.
  void start(std::int64_t step);

  /// Collective; does nothing unless a check was started. Throws a JobError that names a rank and a tensor whose
  /// weights differ from the majority's.
  void finish();

 private:
  std::vector<std::uint64_t> tensor_checksums() const;
  [[noreturn]] void throw_drift_error(std::int64_t step, std::uint64_t own, const std::vector<std::uint64_t>& tensors);

  comm::Engine& engine_;
  const comm::BucketPlan& plan_;
  kernels::UpdateTarget target_;
  Tensor sums_;
  std::shared_ptr<void> copy_;
  std::unique_ptr<Event> arrived_;
  int serial_;
  std::int64_t started_ = 0;
  std::int64_t finished_ = 0;
};

}  // namespace ringfuse::optim
