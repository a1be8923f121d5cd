#pragma once

#include <ringfuse/core/data/datasets/loader.hpp>
#include <ringfuse/launch/config/run_config.hpp>
#include <ringfuse/optim/distributed_optimizer.hpp>

namespace ringfuse::launch {

/// The forward and backward passes of a training step, on this rank.
class ForwardBackward {
 public:
  /// Collective. All four outlive it.
  ForwardBackward(comm::Engine& engine, models::Model& model, optim::DistributedOptimizer& optimizer,
                  const Options& options);

  /// Steps count from 0.
  void run(std::int64_t step, const data::Batch& batch) const;

 private:
  Variable forward(std::int64_t step, const data::Batch& batch, Range rows) const;

  comm::Engine& engine_;
  models::Model& model_;
  optim::DistributedOptimizer& optimizer_;
  const Options& options_;
  ops::SumOverRanks sum_over_ranks_;
};

/// Collective. Gives all ranks the same running statistics: the mean of theirs, weighted by the samples that each has
/// seen since they were last equal.
void equalize_statistics(comm::Engine& engine, const models::Module& model);

}  // namespace ringfuse::launch
