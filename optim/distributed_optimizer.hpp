#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <ringfuse/comm/buckets/gradient_exchange.hpp>
#include <ringfuse/optim/flat_parameters.hpp>
#include <ringfuse/optim/gradient_ranges.hpp>
#include <ringfuse/optim/gradient_scaler.hpp>
#include <ringfuse/optim/optimizer.hpp>
#include <ringfuse/optim/replica_check.hpp>

namespace ringfuse::optim {

inline constexpr float max_loss_scale = 0x1p40F;

/// Under a static scale, this many overflows in a row end the run.
inline constexpr std::int64_t static_scale_patience = 20;

struct DistributedOptions {
  DType compute_type = DType::fp32;  ///< What autocast runs the passes in.
  comm::BucketOptions fusion;
  /// Used if the passes or the wire are fp16. Low enough that the first steps seldom overflow: which ones do depends on
  /// the rank count.
  float initial_loss_scale = 4096;
  std::int32_t loss_scale_growth_interval = 2000;
  float clip_norm = 0;                        ///< 0 is off.
  std::int64_t replica_check_interval = 100;  ///< Steps between comparisons of the ranks' weights; 0 for none.
  bool loss_scale_is_static = false;          ///< Steps that overflow are still skipped.
  bool keeps_master_weights = true;           ///< If not, each update is rounded to `compute_type`.
  bool counts_gradient_ranges = false;

  bool scales_loss() const { return compute_type == DType::fp16 || fusion.wire == DType::fp16; }
};

/// The updates have ruined the weights.
class Diverged : public comm::JobError {
 public:
  explicit Diverged(const std::string& message) : JobError(message, /*bad_input=*/false) {}
};

/// What one rank can tell all others, with the last reduction of a step and so at no cost.
enum class StepFlag : std::uint8_t { save, stop };
inline constexpr int step_flag_count = 2;

/// What became of a step. It is the same on all ranks.
struct StepReport {
  std::int64_t step = 0;  ///< From 1.
  float loss = 0;
  float learning_rate = 0;
  float gradient_norm = 0;  ///< Before clipping.
  float loss_scale = 1;
  std::int64_t skipped_so_far = 0;
  std::string overflowed;  ///< For a skipped step, the first tensor in backward order whose gradient was not finite.
  std::uint16_t flags = 0;

  bool has(StepFlag flag) const { return (flags >> static_cast<unsigned>(flag) & 1U) != 0; }
};

/// With the weights and the `ParameterState`s, all that later steps depend on.
struct Counters {
  std::int64_t steps = 0;
  std::int64_t skipped_steps = 0;
  std::int64_t skipped_in_a_row = 0;
  float loss_scale = 1;          ///< For the next step.
  std::int32_t clean_steps = 0;  ///< Since that last changed.
};

/// A view of one of the optimizer's slots, for one parameter. Only `step` writes to it.
struct ParameterState : Optimizer::Slot {
  NamedParameter owner;
};

/// Trains one model on all ranks. It starts them from rank 0's weights, averages gradients during backward, scales the
/// loss, clips, skips steps that overflow, and keeps fp32 master weights. A step is:
///
///     optimizer.backward(loss);
///     optimizer.step(learning_rate);
///
/// `share` is the fraction of the step's samples, over all ranks, that a loss is the mean of; without it the ranks
/// count equally. A rank with no samples just calls `step`. A parameter may be unused on any ranks; if it is on all,
/// the step leaves it alone. The engine and the parameters must outlive the optimizer.
class DistributedOptimizer {
 public:
  /// Collective. `parameters` are in the order of the forward pass; frozen ones are left out. Throws a JobError if the
  /// ranks differ.
  DistributedOptimizer(comm::Engine& engine, std::vector<NamedParameter> parameters,
                       std::unique_ptr<Optimizer> optimizer, const DistributedOptions& options);
  ~DistributedOptimizer();

  /// Backward for a micro-batch that is not the step's last. Nothing is exchanged.
  void accumulate(const Variable& loss, double share);

  void backward(const Variable& loss, std::optional<double> share = std::nullopt);

  /// Collective. Returns the report on the step before this one: waiting for this one's would stall a GPU. Throws a
  /// JobError that names the tensor when a gradient is not finite and no lower loss scale is left to try, or the
  /// rank whose weights have drifted from the others'.
  std::optional<StepReport> step(double learning_rate);

  /// Collective. Waits for the latest step's report, if `step` has not returned it, and compares the weights. Throws as
  /// `step` does. More steps may follow.
  std::optional<StepReport> finish();

  /// Call before `step`. That step's report then has the flag on all ranks.
  void raise(StepFlag flag);

  /// As of the latest report.
  const Counters& counters() const { return counters_; }
  std::vector<ParameterState> state() const;
  std::int64_t state_bytes() const;

  /// Before the first step, alike on all ranks. The caller restores the weights and `state()`.
  void resume(const Counters& counters, const std::vector<TensorRanges>& ranges);

  /// Collective. Empty unless the options asked for them; in backward order.
  std::vector<TensorRanges> gradient_ranges() const;

  const comm::BucketPlan& plan() const { return exchange_.plan(); }

 private:
  void run_backward(const Variable& loss, double share);
  void hand_over(std::size_t tensor);
  [[noreturn]] void give_up(const StepReport& report);
  StepReport complete(StepReport report);
  kernels::StepState wait_for_verdict(std::int64_t step);

  comm::Engine& engine_;
  comm::World& world_;
  DistributedOptions options_;
  std::int64_t replica_check_interval_;
  std::vector<NamedParameter> parameters_;  ///< In backward order, as in the plan.
  comm::GradientExchange exchange_;
  FlatParameters flat_;
  GradientScaler scaler_;
  ReplicaCheck replica_check_;
  std::optional<GradientRanges> ranges_;
  std::unique_ptr<Optimizer> optimizer_;
  bool exchanging_ = false;  ///< From `backward` to `step`.
  std::int64_t steps_ = 0;
  Counters counters_;
  Tensor one_;
  std::optional<StepReport> awaited_;
};

}  // namespace ringfuse::optim
