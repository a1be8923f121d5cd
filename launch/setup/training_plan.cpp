#include <algorithm>
#include <cmath>

#include <fmt/format.h>

#include <ringfuse/core/io/fingerprint.hpp>
#include <ringfuse/launch/checkpoint/settings_change.hpp>
#include <ringfuse/launch/output/restarts.hpp>
#include <ringfuse/launch/setup/optimizer.hpp>
#include <ringfuse/launch/setup/sharding.hpp>
#include <ringfuse/launch/setup/training_plan.hpp>
#include <ringfuse/models/families/family.hpp>

namespace ringfuse::launch {
namespace {

optim::Decay decay_named(std::string_view name) {
  if (name == "constant") return optim::Decay::constant;
  return name == "linear" ? optim::Decay::linear : optim::Decay::cosine;
}

/// Named by the settings, so that the same command finds its folder again, and no other command does. That holds
/// when `ringfuse run` restarts it on another number of ranks, too.
std::filesystem::path default_folder(std::string_view model, comm::Settings identity, int ranks) {
  io::Fingerprint fingerprint;
  for (auto& [name, value] : identity) {
    if (name == batch_norm_ranks_setting) value = std::to_string(first_rank_count(ranks));
    if (name != image_files_setting) fingerprint.add(std::as_bytes(std::span(value)));
  }
  return fmt::format("runs/{}-{:.8}", model, fingerprint.text());
}

comm::BucketOptions buckets_of(const RunConfig& config, const Workload& workload) {
  if (workload.shards) return workload.shards->plan().options();
  std::int64_t values = 0;
  for (const NamedParameter& each : workload.model->parameters())
    values += each.parameter->is_frozen() ? 0 : each.parameter->size();
  return choose_buckets(config, values, /*are_sharded_on_cpu=*/false);
}

optim::DistributedOptions choose_distributed(const RunConfig& config, const Workload& workload, std::int64_t batch) {
  const PrecisionConfig& precision = config.precision;
  optim::DistributedOptions chosen{
      .compute_type = precision.compute_type(),
      .fusion = buckets_of(config, workload),
      .clip_norm = static_cast<float>(config.optimizer.clip_norm.value_or(workload.kind->recipe.clip_norm)),
      .keeps_master_weights = precision.opt_level != OptLevel::o3,
      .counts_gradient_ranges = precision.gradient_ranges};
  if (config.comm.check_replicas) chosen.replica_check_interval = *config.comm.check_replicas;
  if (!chosen.scales_loss()) return chosen;
  chosen.loss_scale_is_static =
      precision.static_loss_scale || (precision.opt_level == OptLevel::o3 && !precision.loss_scale);
  const double usual =
      std::clamp<double>(loss_scale_for(batch, workload), chosen.initial_loss_scale, optim::max_loss_scale);
  chosen.initial_loss_scale = static_cast<float>(chosen.loss_scale_is_static ? precision.static_loss_scale.value_or(1)
                                                                             : precision.loss_scale.value_or(usual));
  return chosen;
}

}  // namespace

models::Recipe choose_recipe(const RunConfig& config, const Workload& workload, std::int64_t steps_per_epoch) {
  const models::ModelKind& kind = *workload.kind;
  const bool regresses = workload.data.spec.targets.count() > 0 && workload.data.own_form.targets == 0 && !kind.is_own;
  models::Recipe recipe = regresses ? regression_recipe(kind, config.optimizer) : kind.recipe;
  // The rate that suits a small model's first steps would undo what a published one has learnt.
  if (kind.fine_tuning_rate > 0 && !config.model.init.empty()) recipe.learning_rate = kind.fine_tuning_rate;
  if (!regresses) return recipe;
  // Tables are often so small that the usual epochs are a handful of steps.
  constexpr std::int64_t min_steps = 100;
  recipe.epochs = std::max(recipe.epochs, divide_up(min_steps, steps_per_epoch));
  return recipe;
}

double loss_scale_for(std::int64_t samples, const Workload& workload) {
  const double logits = static_cast<double>(samples * std::max<std::int64_t>(workload.sequence_length, 1)) *
                        static_cast<double>(workload.data.spec.classes);
  return std::exp2(std::ceil(std::log2(logits)) - 18);
}

// A Trainer has no data set, and counts all its steps as one epoch.
TrainingPlan::TrainingPlan(const RunConfig& config, const Workload& workload, const comm::World& world,
                           std::int64_t global_batch)
    : sampler{workload.data.training ? workload.data.training->size() : global_batch * LoopConfig::endless,
              global_batch, std::nullopt, world.rank(), world.size()},
      recipe(choose_recipe(config, workload, sampler.steps_per_epoch())),
      hyperparameters(config.optimizer, recipe),
      distributed(choose_distributed(config, workload, full_batch())),
      has_dataset(workload.data.training != nullptr),
      identity(workload.identity) {
  check_optimizer_flags(config.optimizer, recipe);
  if (!config.loop.no_shuffle) sampler.shuffle = config.seed.generator(Seed::Use::sample_order);

  const std::string_view decay = config.optimizer.schedule.value_or(recipe.schedule);
  const std::int64_t length =
      config.loop.steps ? *config.loop.steps : config.loop.epochs.value_or(recipe.epochs) * sampler.steps_per_epoch();
  const auto usual_warmup = static_cast<std::int64_t>(recipe.warmup_fraction * static_cast<double>(length));
  const double scaling = static_cast<double>(sampler.global_batch) /
                         static_cast<double>(config.optimizer.learning_rate_base_batch.value_or(sampler.global_batch));
  schedule = {decay_named(decay), scaling * hyperparameters.learning_rate, scaling * config.optimizer.min_learning_rate,
              config.optimizer.warmup_steps.value_or(usual_warmup), length};

  const auto note = [this](const char* name, const auto& value) { identity.emplace_back(name, fmt::to_string(value)); };
  note("--wire", name_of(distributed.fusion.wire));
  note(distributed.loss_scale_is_static ? "--static-loss-scale" : "--loss-scale",
       distributed.scales_loss() ? fmt::to_string(distributed.initial_loss_scale) : "none");
  note("--global-batch", sampler.global_batch);
  note(steps_setting, length);
  note("--seed", config.seed.value);
  note("--no-shuffle", config.loop.no_shuffle);
  note("--optimizer", hyperparameters.optimizer);
  note(learning_rate_setting, schedule.peak);
  for (const auto& setting : optimizer_settings(hyperparameters)) identity.push_back(setting);
  note("--clip-norm", distributed.clip_norm);
  note("--schedule", decay);
  note(warmup_setting, schedule.warmup_steps);
  note("--min-lr", schedule.floor);
  const models::ConfigFile settings = models::settings_of(workload.blueprint.size);
  for (const std::string& key : settings.keys()) note(("model's " + key).c_str(), settings.json(key));
  if (config.model.dropout > 0) note("--dropout", config.model.dropout);
  if (config.model.label_smoothing > 0) note("--label-smoothing", config.model.label_smoothing);
  if (config.model.sync_batch_norm) note("--sync-bn", true);
  if (workload.model->trains_batch_norm()) {
    if (config.loop.accumulate > 1) note(batch_norm_accumulate_setting, config.loop.accumulate);
    if (!config.model.sync_batch_norm) note(batch_norm_ranks_setting, world.size());
  }
  statistics_differ = workload.model->trains_batch_norm() && !config.model.sync_batch_norm && world.size() > 1;
  eval_every = config.loop.eval_every.value_or(sampler.steps_per_epoch());
  if (config.loop.patience) {
    note(patience_setting, *config.loop.patience);
    note(eval_every_setting, eval_every);
  }
  if (config.precision.gradient_ranges) note("--gradient-ranges", true);
  out = config.output.folder.empty() ? default_folder(workload.kind->name, identity, world.size())
                                     : std::filesystem::path(config.output.folder);
}

}  // namespace ringfuse::launch
