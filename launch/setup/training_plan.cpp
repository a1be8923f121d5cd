#include <algorithm>
#include <cmath>

#include <fmt/format.h>

#include <ringfuse/core/io/fingerprint.hpp>
#include <ringfuse/launch/checkpoint/settings_change.hpp>
#include <ringfuse/launch/setup/training_plan.hpp>

namespace ringfuse::launch {
namespace {

optim::Decay decay_named(std::string_view name) {
  if (name == "constant") return optim::Decay::constant;
  return name == "linear" ? optim::Decay::linear : optim::Decay::cosine;
}

/// The same command finds its folder again, and another one never meets it.
std::filesystem::path default_folder(const Options& options, const comm::Settings& identity) {
  io::Fingerprint print;
  for (const auto& [name, value] : identity) {
    if (name != image_files_setting) print.add(std::as_bytes(std::span(value)));
  }
  return fmt::format("runs/{}-{:.8}", options.model->name, print.text());
}

/// The last bucket cannot leave before backward ends, so a small model needs small ones to hide most of its traffic.
comm::BucketOptions choose_fusion(const Options& options, const models::Module& model) {
  comm::BucketOptions fusion = options.fusion(options.amp);
  if (options.fusion_mib) return fusion;
  std::int64_t bytes = 0;
  for (const NamedParameter& each : model.parameters()) {
    if (!each.parameter->is_frozen()) bytes += each.parameter->value().size() * size_of(fusion.wire);
  }
  fusion.bucket_bytes = std::clamp<std::int64_t>(bytes / 10, 128 << 10, fusion.bucket_bytes);
  return fusion;
}

optim::DistributedOptions choose_distributed(const Options& options, const Workload& workload, std::int64_t batch) {
  optim::DistributedOptions chosen{
      .compute_type = options.amp,
      .fusion = choose_fusion(options, *workload.model),
      .clip_norm = static_cast<float>(options.clip_norm.value_or(options.model->recipe.clip_norm)),
      .keeps_master_weights = options.opt_level != OptLevel::o3,
      .counts_gradient_ranges = options.gradient_ranges};
  if (options.check_replicas) chosen.replica_check_interval = *options.check_replicas;
  if (!chosen.scales_loss()) return chosen;
  chosen.loss_scale_is_static = options.static_loss_scale || (options.opt_level == OptLevel::o3 && !options.loss_scale);
  const double usual =
      std::clamp<double>(loss_scale_for(batch, workload), chosen.initial_loss_scale, optim::max_loss_scale);
  chosen.initial_loss_scale = static_cast<float>(chosen.loss_scale_is_static ? options.static_loss_scale.value_or(1)
                                                                             : options.loss_scale.value_or(usual));
  return chosen;
}

}  // namespace

double loss_scale_for(std::int64_t samples, const Workload& workload) {
  const double logits = static_cast<double>(samples * std::max<std::int64_t>(workload.length, 1)) *
                        static_cast<double>(workload.spec.classes);
  return std::exp2(std::ceil(std::log2(logits)) - 18);
}

TrainingPlan::TrainingPlan(const Options& options, const Workload& workload, const comm::World& world)
    : sampler{workload.training ? workload.training->size() : options.global_batch_on(world.size()),
              options.global_batch_on(world.size()), std::nullopt, world.rank(), world.size()},
      optimizer(options),
      distributed(choose_distributed(options, workload, sampler.places(0).size)),
      identity(workload.identity) {
  const models::Recipe& recipe = options.model->recipe;
  if (!options.no_shuffle) sampler.shuffle = options.random_for(SeedUse::sample_order);

  const std::string_view decay = options.schedule.value_or(recipe.schedule);
  const std::int64_t length =
      options.steps.value_or(options.epochs.value_or(recipe.epochs) * sampler.steps_per_epoch());
  const auto usual_warmup = static_cast<std::int64_t>(recipe.warmup_fraction * static_cast<double>(length));
  const double scaling = static_cast<double>(sampler.global_batch) /
                         static_cast<double>(options.learning_rate_base_batch.value_or(sampler.global_batch));
  schedule = {decay_named(decay), scaling * optimizer.learning_rate, scaling * options.min_learning_rate,
              options.warmup_steps.value_or(usual_warmup), length};

  const auto note = [this](const char* name, const auto& value) { identity.emplace_back(name, fmt::to_string(value)); };
  note("--wire", name_of(distributed.fusion.wire));
  note(distributed.loss_scale_is_static ? "--static-loss-scale" : "--loss-scale",
       distributed.scales_loss() ? fmt::to_string(distributed.initial_loss_scale) : "none");
  note("--global-batch", sampler.global_batch);
  note(length_setting, length);
  note("--seed", options.seed);
  note("--no-shuffle", options.no_shuffle);
  note("--optimizer", optimizer.name);
  note(rate_setting, schedule.peak);
  for (const auto& setting : optimizer.settings()) identity.push_back(setting);
  note("--clip-norm", distributed.clip_norm);
  note("--schedule", decay);
  note(warmup_setting, schedule.warmup_steps);
  note("--min-lr", schedule.floor);
  if (options.dropout > 0) note("--dropout", options.dropout);
  if (options.label_smoothing > 0) note("--label-smoothing", options.label_smoothing);
  if (options.sync_batch_norm) note("--sync-bn", true);
  if (workload.model->trains_batch_norm()) {
    if (options.accumulate > 1) note(batch_norm_parts_setting, options.accumulate);
    if (!options.sync_batch_norm) note(batch_norm_ranks_setting, world.size());
  }
  statistics_differ = workload.model->trains_batch_norm() && !options.sync_batch_norm && world.size() > 1;
  if (options.gradient_ranges) note("--gradient-ranges", true);
  out = options.out.empty() ? default_folder(options, identity) : std::filesystem::path(options.out);
}

}  // namespace ringfuse::launch
