#include <algorithm>

#include <fmt/format.h>

#include <ringfuse/launch/setup/warnings.hpp>

namespace ringfuse::launch {
namespace {

bool freezes_random_weights(const ModelConfig& config, const models::Module& model) {
  return std::ranges::any_of(model.parameters(), [&](const NamedParameter& each) {
    const auto holds_it = [&](std::string_view layer) { return models::is_within(each.name, layer); };
    return each.parameter->is_frozen() &&
           (config.init.empty() || (config.new_classifier && std::ranges::any_of(config.kind->classifier, holds_it)));
  });
}

}  // namespace

std::vector<std::string> warnings_about(const ModelConfig& model, const OptimizerConfig& optimizer,
                                        const Workload& workload, const TrainingPlan& plan) {
  std::vector<std::string> warnings;
  if (optimizer.momentum && plan.hyperparameters.is_adaptive())
    warnings.push_back(
        fmt::format("--momentum has no effect with {}, whose momentum is --beta1", plan.hyperparameters.optimizer));
  if (plan.schedule.warmup_steps > plan.steps()) {
    warnings.push_back(fmt::format("--warmup-steps {} is longer than the run, so the learning rate never reaches --lr",
                                   plan.schedule.warmup_steps));
  }
  if (freezes_random_weights(model, *workload.model))
    warnings.emplace_back(
        "some frozen layers do not come from --init, and so stay random. Change --freeze or --train-only to train "
        "them");

  const std::int64_t share = divide_up(plan.full_batch(), plan.sampler.ranks);
  const double wanted = loss_scale_for(share, workload);
  if (plan.distributed.compute_type == DType::fp16 && 4 * plan.distributed.initial_loss_scale < wanted) {
    warnings.push_back(
        fmt::format("at a loss scale of {:g}, fp16 rounds the gradients of unlikely classes to zero. Pass --loss-scale "
                    "{:g}, or --amp bf16",
                    plan.distributed.initial_loss_scale, wanted));
  }
  return warnings;
}

}  // namespace ringfuse::launch
