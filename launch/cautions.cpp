#include <algorithm>

#include <fmt/format.h>

#include <ringfuse/launch/cautions.hpp>

namespace ringfuse::launch {
namespace {

void add_unused_flags(const Options& options, const TrainingPlan& plan, std::vector<std::string>& cautions) {
  const auto note = [&](bool is_unused, std::string_view flag, std::string_view reason) {
    if (is_unused) cautions.push_back(fmt::format("--{} has no effect with {}", flag, reason));
  };
  const std::string_view optimizer = plan.optimizer.name;
  const bool is_adaptive = plan.optimizer.is_adaptive();
  note(options.momentum && is_adaptive, "momentum", optimizer);
  note(options.beta1 && !is_adaptive, "beta1", optimizer);
  note(options.beta2 && !is_adaptive, "beta2", optimizer);
  note(options.epsilon && !is_adaptive, "epsilon", optimizer);
  note(options.trust_coefficient && optimizer != "lars", "trust-coefficient", optimizer);
  note(!options.autocast_overrides.empty() && options.amp == DType::fp32, "autocast", "--amp fp32");
  note(options.static_loss_scale && !plan.distributed.scales_loss(), "static-loss-scale", "nothing in fp16");
}

bool freezes_random_weights(const Options& options, const models::Module& model) {
  return std::ranges::any_of(model.parameters(), [&](const NamedParameter& each) {
    const auto holds_it = [&](std::string_view layer) { return models::is_within(each.name, layer); };
    return each.parameter->is_frozen() &&
           (options.init.empty() ||
            (options.new_classifier && std::ranges::any_of(options.model->classifier, holds_it)));
  });
}

}  // namespace

std::vector<std::string> cautions_about(const Options& options, const Workload& workload, const TrainingPlan& plan) {
  std::vector<std::string> cautions;
  add_unused_flags(options, plan, cautions);
  if (plan.schedule.warmup_steps > plan.steps()) {
    cautions.push_back(fmt::format("--warmup-steps {} outlasts the run, so the learning rate never reaches --lr",
                                   plan.schedule.warmup_steps));
  }
  if (freezes_random_weights(options, *workload.model))
    cautions.emplace_back("some frozen layers do not come from --init, and so stay random. Let them train");

  const std::int64_t share = divide_up(plan.sampler.places(0).size, plan.sampler.ranks);
  const std::int64_t pooled = options.sync_batch_norm ? plan.sampler.places(0).size : share;
  if (workload.model->trains_batch_norm() && pooled <= options.accumulate) {
    cautions.emplace_back(
        "batch norm sees one sample at a time; where the image has shrunk to a pixel, no gradient gets through. Use "
        "--sync-bn, a larger batch or a lower --accumulate");
  }
  const double wanted = loss_scale_for(share, workload);
  if (options.amp == DType::fp16 && 4 * plan.distributed.initial_loss_scale < wanted) {
    cautions.push_back(
        fmt::format("at a loss scale of {:g}, fp16 rounds the gradients of unlikely classes to zero. Use {:g}, or bf16",
                    plan.distributed.initial_loss_scale, wanted));
  }
  return cautions;
}

}  // namespace ringfuse::launch
