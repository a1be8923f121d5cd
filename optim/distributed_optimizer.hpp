#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include <ringfuse/optim/gradient_norm.hpp>
#include <ringfuse/optim/gradient_reducer.hpp>
#include <ringfuse/optim/gradient_scaler.hpp>
#include <ringfuse/optim/replica_check.hpp>
#include <ringfuse/optim/step_report.hpp>
#include <ringfuse/optim/weight_updater.hpp>

namespace ringfuse::optim {

struct DistributedOptions {
  DType compute_type = DType::fp32;  ///< Autocast's type for forward and backward.
  comm::BucketOptions fusion;
  /// Used if the compute type or the wire type is fp16. It is low enough that the first steps seldom overflow, since
  /// which steps do depends on the rank count.
  float initial_loss_scale = 4096;
  std::int32_t loss_scale_growth_interval = 2000;
  float clip_norm = 0;                        ///< 0 is off.
  std::int64_t replica_check_interval = 100;  ///< Steps between comparisons of the ranks' weights; 0 for none.
  bool loss_scale_is_static = false;          ///< Steps that overflow are still skipped.
  bool keeps_master_weights = true;           ///< If not, each update is rounded to `compute_type`.
  bool counts_gradient_ranges = false;

  bool scales_loss() const { return compute_type == DType::fp16 || fusion.wire == DType::fp16; }
};

class ShardedParameters;

/// Data-parallel, mixed-precision training of one model. A ParameterStore keeps the weights and averages the gradients
/// during backward, which GradientReducer runs. GradientNorm measures them for clipping, GradientScaler scales the loss
/// and skips steps that overflow, and WeightUpdater updates the fp32 master weights. A step is:
///
///     optimizer.backward(loss);
///     optimizer.step(learning_rate);
///
/// `share` is the fraction of the step's samples, over all ranks, that a loss is the mean of; without it the ranks
/// count equally. A rank with no samples just calls `step`. A parameter may be unused on some ranks; if it is unused on
/// all, the step does not change it. The engine and the parameters must outlive the optimizer.
class DistributedOptimizer {
 public:
  /// Collective. `parameters` are in the order of the forward pass; frozen ones are left out. Throws a JobError if the
  /// ranks' parameters or options differ. `shards` has the parameters if they are sharded, and outlives the optimizer;
  /// if they are not, all ranks start from the weights of rank 0.
  DistributedOptimizer(comm::Engine& engine, const std::vector<NamedParameter>& parameters,
                       std::unique_ptr<Optimizer> optimizer, const DistributedOptions& options,
                       ShardedParameters* shards = nullptr);

  /// Backward for a micro-batch that is not the step's last. Nothing is exchanged unless gradients are sharded.
  void accumulate(const Variable& loss, double share);

  void backward(const Variable& loss, std::optional<double> share = std::nullopt);

  /// Collective. Returns the previous step's report, since waiting for this step's would stall a GPU. Throws a JobError
  /// if a gradient is not finite and no lower loss scale is left to try, or if one rank's weights have drifted.
  std::optional<StepReport> step(double learning_rate);

  /// Collective. Waits for the latest step's report, if `step` has not returned it, and compares the ranks' weights.
  /// Throws as `step` does. More steps may follow.
  std::optional<StepReport> finish();

  /// Call before `step`. That step's report then has the flag on all ranks.
  void set_flag(StepFlag flag) { reducer_.set_flag(flag); }

  /// The counters as of the latest report.
  const Counters& counters() const { return scaler_.counters(); }
  std::vector<ParameterState> state() const { return updater_.state(); }
  std::vector<Optimizer::Slot> slots() const { return updater_.slots(); }
  std::int64_t state_bytes() const { return updater_.state_bytes(); }

  /// Collective. Call it before the first step, once the weights and `state()` are restored.
  void resume(const Counters& counters, const std::vector<TensorRanges>& ranges);

  /// Collective. The counts for each tensor, in backward order; empty without `counts_gradient_ranges`.
  std::vector<TensorRanges> gradient_ranges() const;

  const comm::BucketPlan& plan() const { return store_.plan(); }

 private:
  StepReport complete_report(StepReport report);
  kernels::StepState wait_for_decision(std::int64_t step);

  comm::Engine& engine_;
  comm::World& world_;
  std::unique_ptr<ParameterStore> replicated_;
  ParameterStore& store_;
  GradientReducer reducer_;
  WeightUpdater updater_;
  GradientScaler scaler_;
  GradientNorm norm_;
  ReplicaCheck replica_check_;
  std::int64_t replica_check_interval_;
  std::int64_t steps_ = 0;
  std::optional<StepReport> pending_report_;  ///< The latest step's, which still lacks the scaler's decision.
};

}  // namespace ringfuse::optim
