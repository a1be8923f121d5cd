#pragma once

#include <functional>

#include <ringfuse/comm/engine/engine.hpp>
#include <ringfuse/launch/setup/loss_plan.hpp>
#include <ringfuse/launch/setup/workload.hpp>

namespace ringfuse::launch {

/// A model's own loss over the samples of all ranks, for a LossPlan that communicates.
class GlobalLoss {
 public:
  /// For training. On a GPU the host does not wait for the collectives.
  GlobalLoss(comm::Engine& engine, const Workload& workload);

  /// For evaluation, which has no engine.
  GlobalLoss(comm::World& world, const Workload& workload);

  /// Collective. This rank's samples start at `first`. Its gradient is scaled so that the ranks' gradients, weighted by
  /// their shares of the samples, add up to that of one process. A rank without samples gets 0, or nothing if it has
  /// no `output` either.
  Variable operator()(const Variable& output, const Tensor& labels, std::int64_t first, std::int64_t global_size) const;

 private:
  Variable all_reduced(const Variable& output, const Tensor& labels, float share) const;
  Variable all_gathered(const Variable& output, const Tensor& labels, std::int64_t first, float share) const;
  void join_without_samples(const Tensor& labels) const;

  const models::ModelKind& kind_;
  const LossPlan& plan_;
  std::function<void(const Tensor&)> all_reduce_;
  std::function<Tensor(const Tensor&)> all_gather_;
};

}  // namespace ringfuse::launch
