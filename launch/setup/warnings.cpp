#include <algorithm>

#include <fmt/format.h>

#include <ringfuse/launch/setup/warnings.hpp>

namespace ringfuse::launch {
namespace {

bool freezes_random_weights(const Options& options, const models::Module& model) {
  return std::ranges::any_of(model.parameters(), [&](const NamedParameter& each) {
    const auto holds_it = [&](std::string_view layer) { return models::is_within(each.name, layer); };
    return each.parameter->is_frozen() &&
           (options.init.empty() ||
            (options.new_classifier && std::ranges::any_of(options.model->classifier, holds_it)));
  });
}

}  // namespace

std::vector<std::string> warnings_about(const Options& options, const Workload& workload, const TrainingPlan& plan) {
  std::vector<std::string> cautions;
  if (options.momentum && plan.optimizer.is_adaptive())
    cautions.push_back(fmt::format("--momentum has no effect with {}, whose momentum is --beta1", plan.optimizer.name));
  if (plan.schedule.warmup_steps > plan.steps()) {
    cautions.push_back(fmt::format("--warmup-steps {} outlasts the run, so the learning rate never reaches --lr",
                                   plan.schedule.warmup_steps));
  }
  if (freezes_random_weights(options, *workload.model))
    cautions.emplace_back("some frozen layers do not come from --init, and so stay random. Let them train");

  const std::int64_t share = divide_up(plan.sampler.places(0).size, plan.sampler.ranks);
  const double wanted = loss_scale_for(share, workload);
  if (options.amp == DType::fp16 && 4 * plan.distributed.initial_loss_scale < wanted) {
    cautions.push_back(
        fmt::format("at a loss scale of {:g}, fp16 rounds the gradients of unlikely classes to zero. Use {:g}, or bf16",
                    plan.distributed.initial_loss_scale, wanted));
  }
  return cautions;
}

}  // namespace ringfuse::launch
