#pragma once

#include <ringfuse/core/data/datasets/loader.hpp>
#include <ringfuse/launch/config/run_config.hpp>
#include <ringfuse/launch/setup/loss.hpp>
#include <ringfuse/launch/setup/workload.hpp>
#include <ringfuse/launch/train/global_loss.hpp>
#include <ringfuse/optim/distributed_optimizer.hpp>

namespace ringfuse::launch {

/// The forward and backward passes of a training step on this rank, over all its micro-batches.
class ForwardBackward {
 public:
  /// The engine, the workload and the optimizer outlive it.
  ForwardBackward(comm::Engine& engine, const Workload& workload, optim::DistributedOptimizer& optimizer,
                  const RunConfig& config);

  /// Steps count from 0. Gradients are reduced while backward runs. Returns false if --recompute found nothing to drop.
  bool run(std::int64_t step, const data::Batch& batch) const;

 private:
  models::Pass start_forward(std::int64_t step, const data::Batch& batch, Range rows) const;
  void run_backward(const Variable& loss, double share, bool is_last) const;

  /// Each micro-batch has a loss of its own.
  void run_separately(std::int64_t step, const data::Batch& batch, std::int64_t micro_batches) const;

  /// The loss needs the outputs of all ranks and micro-batches.
  void run_jointly(std::int64_t step, const data::Batch& batch, std::int64_t micro_batches) const;

  comm::Engine& engine_;
  models::Model& model_;
  optim::DistributedOptimizer& optimizer_;
  const models::ModelKind& kind_;
  AutocastPolicy autocast_;
  Random dropout_;
  LossOptions loss_;
  const LossPlan& loss_plan_;
  GlobalLoss global_loss_;
  std::int64_t accumulate_;
  MemoryConfig memory_;
  mutable std::shared_ptr<Recomputation> latest_recomputation_;
  ops::SumOverRanks sum_over_ranks_;  ///< Set for --sync-bn.
};

}  // namespace ringfuse::launch
