#include <algorithm>
#include <cmath>

#include <fmt/format.h>

#include <ringfuse/launch/train/evaluation.hpp>
#include <ringfuse/launch/train/run_checks.hpp>

namespace ringfuse::launch {
namespace {

constexpr const char* divergence_remedy =
    "Lower the learning rate (--lr), warm up for longer (--warmup-steps) or clip the gradient (--clip-norm)";

void check_skipped_steps(const TrainingPlan& plan, std::int64_t steps, std::int64_t skipped_steps, const StepLog& log) {
  const bool is_static = plan.distributed.loss_scale_is_static;
  if (skipped_steps < steps && !(is_static && 2 * skipped_steps > steps)) return;
  if (!std::isfinite(log.latest_loss())) {
    if (skipped_steps < steps) return;
    throw Error(fmt::format(
        "the loss is {:g} with the starting weights, so no step was taken. Look for very large values in the "
        "data or in --init{}",
        log.latest_loss(), plan.distributed.compute_type == DType::fp16 ? ", or use --amp bf16" : ""));
  }
  // A dynamic scale skips a step or two as a matter of course, and a run so short is a trial.
  if (!is_static && steps <= 2) return;
  throw Error(
      fmt::format("{} of the {} steps overflowed and were skipped. {}", skipped_steps, steps,
                  is_static ? "Lower --static-loss-scale, or leave it out" : "Lower --loss-scale, or run for longer"));
}

/// A loss may blow up and stay finite. It may also fall back to chance level, once all units are dead.
void check_loss_growth(const Workload& workload, std::int64_t steps, const LossHistory& losses) {
  const bool is_cross_entropy = workload.data.spec.classes > 0 && !workload.kind->loss;
  const double start = std::max(std::abs(losses.first), is_cross_entropy ? std::log(workload.data.spec.classes) : 0);
  // A short run may end before an early spike has passed.
  const bool is_long = steps >= 20;
  const double tolerated = start * (!is_cross_entropy ? 100 : is_long ? 3 : 30);
  const bool only_guesses =
      is_cross_entropy && is_long && workload.data.chance_loss > 0 && losses.recent > 0.95 * workload.data.chance_loss;
  if (!(start > 0 && (losses.recent > tolerated || (only_guesses && losses.peak > 20 * start)))) return;
  throw optim::Diverged(
      fmt::format("training diverged: the loss started at {:.4g}, rose to {:.4g} and ended at {:.4g}. {}{}",
                  losses.first, losses.peak, losses.recent, divergence_remedy,
                  workload.data.spec.largest > 16 && workload.data.spec.normalization.value().mean.empty()
                      ? "; or pass --normalize data, since the inputs are large"
                      : ""));
}

}  // namespace

void check_batch_norm_input(const RunConfig& config, const Workload& workload, const TrainingPlan& plan) {
  const std::int64_t batch = plan.full_batch();
  const std::int64_t pooled = config.model.sync_batch_norm ? batch : divide_up(batch, plan.sampler.ranks);
  const bool is_alone = config.model.sync_batch_norm
                            ? pooled == 1 || (plan.sampler.ranks == 1 && pooled <= config.loop.accumulate)
                            : pooled <= config.loop.accumulate;
  models::Model& model = *workload.model;
  if (!is_alone || !model.trains_batch_norm() || workload.kind->reads_tokens()) return;
  const NoGrad no_grad;
  const Autocast autocast{config.precision.autocast()};
  Shape one = workload.blueprint.input;
  one.insert(one.begin(), 1);
  model.forward(Tensor::zeros(model.device(), one, config.precision.input_type()), {});
  for (const auto& [layer, running] : model.statistics()) {
    const auto trains = [&, &name = layer](const NamedParameter& each) {
      return models::is_within(each.name, name) && !each.parameter->is_frozen();
    };
    if (running->pixels != 1 || std::ranges::none_of(model.parameters(), trains)) continue;
    throw InputError(fmt::format(
        "the batch norm layer {} would get one value per channel, but needs more to train. Use --sync-bn, a larger "
        "batch or a lower --accumulate",
        layer));
  }
}

void check_run_succeeded(const Workload& workload, const TrainingPlan& plan, std::int64_t steps,
                         std::int64_t skipped_steps, std::int64_t skipped_samples, const StepLog& log,
                         const LargestWeight& largest) {
  if (skipped_samples > 0 && log.latest_loss() == 0 && std::isnan(log.losses().first))
    throw InputError("every training image of this run is corrupt. Copy them again, or convert them to JPEG or PNG");
  check_skipped_steps(plan, steps, skipped_steps, log);
  // A run can end before the optimizer has seen enough to give up on it.
  const bool fits =
      plan.distributed.compute_type == DType::fp16 ? largest.magnitude <= 65504 : std::isfinite(largest.magnitude);
  if (!fits || log.bad_losses_in_a_row() >= 2) {
    throw optim::Diverged(fmt::format("training diverged: it ended with a loss of {:g}, and a weight of {:g} in {}. {}",
                                      log.latest_loss(), largest.magnitude, largest.tensor, divergence_remedy));
  }
  check_loss_growth(workload, steps, log.losses());
}

}  // namespace ringfuse::launch
