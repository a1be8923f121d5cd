#include <fmt/format.h>

#include <ringfuse/core/io/fingerprint.hpp>
#include <ringfuse/launch/training_plan.hpp>

namespace ringfuse::launch {
namespace {

optim::Decay decay_named(std::string_view name) {
  if (name == "constant") return optim::Decay::constant;
  return name == "linear" ? optim::Decay::linear : optim::Decay::cosine;
}

/// The same command finds its folder again, and another one never meets it.
std::filesystem::path default_folder(const Options& options, const comm::Settings& identity) {
  io::Fingerprint print;
  for (const auto& [name, value] : identity) print.add(std::as_bytes(std::span(value)));
  return fmt::format("runs/{}-{:.8}", options.model->name, print.text());
}

}  // namespace

TrainingPlan::TrainingPlan(const Options& options, const Workload& workload, const comm::World& world)
    : sampler{workload.training->size(), options.global_batch_on(world.size()), std::nullopt, world.rank(),
              world.size()},
      identity(workload.identity) {
  const models::Recipe& recipe = options.model->recipe;
  if (!options.no_shuffle) sampler.shuffle = random_for(SeedUse::sample_order, options);

  const std::string_view decay = options.schedule.value_or(recipe.schedule);
  const std::int64_t length =
      options.steps.value_or(options.epochs.value_or(recipe.epochs) * sampler.steps_per_epoch());
  const auto usual_warmup = static_cast<std::int64_t>(recipe.warmup_fraction * static_cast<double>(length));
  schedule = {decay_named(decay), options.learning_rate.value_or(recipe.learning_rate), options.min_learning_rate,
              options.warmup_steps.value_or(usual_warmup), length};

  sgd = {static_cast<float>(options.momentum.value_or(recipe.momentum)),
         static_cast<float>(options.weight_decay.value_or(recipe.weight_decay))};
  distributed.compute_type = options.amp;
  distributed.fusion = options.fusion(options.amp);
  distributed.clip_norm = static_cast<float>(options.clip_norm.value_or(recipe.clip_norm));
  if (options.check_replicas) distributed.replica_check_interval = *options.check_replicas;
  if (options.loss_scale && distributed.scales_loss()) {
    distributed.initial_loss_scale = static_cast<float>(*options.loss_scale);
  }

  const auto note = [this](const char* name, const auto& value) { identity.emplace_back(name, fmt::to_string(value)); };
  note("--wire", name_of(distributed.fusion.wire));
  note("--loss-scale", distributed.scales_loss() ? fmt::to_string(distributed.initial_loss_scale) : "none");
  note("--global-batch", sampler.global_batch);
  note("--steps", length);
  note("--seed", options.seed);
  note("--no-shuffle", options.no_shuffle);
  note("--optimizer", options.optimizer);
  note("--lr", schedule.peak);
  note("--momentum", sgd.momentum);
  note("--weight-decay", sgd.weight_decay);
  note("--clip-norm", distributed.clip_norm);
  note("--schedule", decay);
  note("--warmup-steps", schedule.warmup_steps);
  note("--min-lr", schedule.floor);
  out = options.out.empty() ? default_folder(options, identity) : std::filesystem::path(options.out);
}

}  // namespace ringfuse::launch
