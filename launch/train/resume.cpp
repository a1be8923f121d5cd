#include <set>

#include <fmt/format.h>

#include <ringfuse/core/io/encoding.hpp>
#include <ringfuse/core/io/folder.hpp>
#include <ringfuse/core/io/shard_index.hpp>
#include <ringfuse/launch/checkpoint/batch_norm_statistics.hpp>
#include <ringfuse/launch/checkpoint/settings_change.hpp>
#include <ringfuse/launch/checkpoint/state_tensors.hpp>
#include <ringfuse/launch/output/restarts.hpp>
#include <ringfuse/launch/train/resume.hpp>
#include <ringfuse/models/weights.hpp>

namespace ringfuse::launch {
namespace {

void print_resumption(Progress& progress, const Checkpoint& checkpoint, const TrainingPlan& plan) {
  const Manifest& manifest = checkpoint.manifest;
  progress.print(fmt::format("resuming from {}: {}{} steps are done", checkpoint.path.string(), manifest.step(),
                             plan.steps() == LoopConfig::endless ? "" : fmt::format(" of {}", plan.steps())));
  const SettingsChange change(manifest.settings, plan.identity);
  if (change.extends_run()) {
    progress.print(
        fmt::format("the run is now {} steps long, not {}, and its schedule follows the new length: the next learning "
                    "rate is {:.3g}",
                    plan.steps(), change.stored_value(steps_setting), plan.schedule.rate_at(manifest.step())));
  }
  if (change.changes(learning_rate_setting))
    progress.print(fmt::format("the learning rate is now {:g}, not {}", plan.schedule.peak,
                               change.stored_value(learning_rate_setting)));
  if (manifest.ranks != plan.sampler.ranks && plan.has_dataset) {
    progress.print(
        fmt::format("the rank count is now {}, not {}. The global batch stays {}, so a rank takes up to {} samples",
                    plan.sampler.ranks, manifest.ranks, plan.sampler.global_batch,
                    divide_up(plan.sampler.global_batch, plan.sampler.ranks)));
  }
  if (change.changes(batch_norm_ranks_setting)) {
    progress.warn(
        "without --sync-bn, batch norm now averages over other samples than before, so the result will differ from "
        "that of an "
        "uninterrupted run");
  }
}

/// A program's own model is known only by its name, so it may have lost a layer since the checkpoint.
void check_no_tensor_is_left_over(const Checkpoint& checkpoint, const models::Module& model) {
  std::set<std::string> names;
  for (const NamedParameter& each : model.parameters()) names.insert(each.name);
  for (const io::TensorInfo& each : statistics_infos(model)) names.insert(each.name);
  const io::SafetensorsFile weights = open_checkpoint_file(checkpoint, checkpoint_weights_name);
  for (const auto& [name, entry] : weights.entries()) {
    if (names.contains(name)) continue;
    throw InputError(
        fmt::format("{} has the tensor {}, but the model does not. Restore that layer, or choose another --out",
                    checkpoint.path.string(), name));
  }
}

/// Collective. Each rank reads its own parts, whichever ranks and stage the checkpoint is from.
void restore_shards(comm::World& world, const Workload& workload, const optim::DistributedOptimizer& optimizer,
                    const Checkpoint* on_rank_0, const Manifest& manifest) {
  const Checkpoint checkpoint{world.broadcast(on_rank_0 != nullptr ? on_rank_0->path.string() : "", 0),
                              manifest,
                              {checkpoint_weights_name, checkpoint_optimizer_name}};
  world.run_and_sync_errors([&] {
    const comm::Activity::Scope reading = world.activity().enter_long_phase("the resumption");
    read_own_parts(open_checkpoint_file(checkpoint, checkpoint_weights_name),
                   model_state(*workload.model, workload.shards.get()));
    read_own_parts(open_checkpoint_file(checkpoint, checkpoint_optimizer_name),
                   optimizer_state(optimizer, *workload.model));
  });
}

}  // namespace

std::int64_t choose_global_batch(comm::World& world, const LoopConfig& config, const models::Recipe& recipe,
                                 const std::string& out) {
  std::int64_t kept = 0;
  world.run_and_sync_errors([&] {
    if (world.rank() != 0 || !config.batch_size || out.empty()) return;
    const comm::Activity::Scope reading = world.activity().enter_long_phase("the opening of --out");
    const std::optional<Manifest> manifest = CheckpointStore(out).newest_manifest();
    if (!manifest || manifest->batch_size != *config.batch_size) return;
    // Once the run is finished, the same flags on another rank count ask for another run.
    const bool is_finished = io::path_exists(std::filesystem::path(out) / summary_name);
    if (!is_finished || manifest->ranks == world.size()) kept = manifest->global_batch;
  });
  world.broadcast(std::as_writable_bytes(std::span(&kept, 1)), 0);
  return kept > 0 ? kept : config.global_batch_on(first_rank_count(world.size()), recipe);
}

io::Metadata read_resumed_metadata(comm::World& world, const std::string& out) {
  std::vector<std::string> texts;
  world.run_and_sync_errors([&] {
    if (world.rank() != 0 || out.empty()) return;
    const comm::Activity::Scope reading = world.activity().enter_long_phase("the opening of --out");
    try {
      const std::optional<Checkpoint> newest = CheckpointStore(out, checksums_without_shards).find_newest().intact;
      const char* name = newest && newest->manifest.is_sharded ? io::model_rest_name : checkpoint_weights_name;
      const io::Metadata found =
          newest ? open_checkpoint_file(*newest, name).metadata() : io::SafetensorsSet(out).metadata();
      if (!found.contains(models::weights_format_key)) return;
      for (const auto& [key, value] : found) texts.insert(texts.end(), {key, value});
    } catch (const io::StorageError&) {
      throw;
    } catch (const Error&) {
      return;  // There are none, or opening the folder will say what is wrong.
    }
  });
  texts = io::decode<std::vector<std::string>>(world.broadcast(io::encode(texts), 0));
  io::Metadata metadata;
  for (std::size_t key = 0; key < texts.size(); key += 2) metadata.emplace(texts[key], texts[key + 1]);
  return metadata;
}

RunTotals resume_run(comm::World& world, RunFolder* folder, const TrainingPlan& plan, const Workload& workload,
                     optim::DistributedOptimizer& optimizer, Progress& progress) {
  world.activity().enter("the resumption");
  const models::Module& model = *workload.model;
  const ResumePoint start = folder != nullptr ? folder->take_resume_point() : ResumePoint();
  const CheckpointStore::SearchResult& search = start.search;
  const Checkpoint* checkpoint = search.intact ? &*search.intact : nullptr;
  const std::string text = world.broadcast(checkpoint != nullptr ? to_json(checkpoint->manifest) : "", 0);
  const Manifest manifest = text.empty() ? Manifest() : parse_manifest(text, "rank 0's checkpoint");
  if (manifest.step() > 0) {
    world.run_and_sync_errors([&] {
      if (checkpoint != nullptr) check_no_tensor_is_left_over(*checkpoint, model);
    });
    if (workload.shards) {
      restore_shards(world, workload, optimizer, checkpoint, manifest);
    } else {
      restore_tensors(world, model_state(model, nullptr), checkpoint, checkpoint_weights_name);
      restore_tensors(world, optimizer_state(optimizer, model), checkpoint, checkpoint_optimizer_name);
    }
    restore_statistics(world, model, checkpoint, plan.statistics_differ && manifest.ranks == world.size());
    optimizer.resume(manifest.counters, manifest.ranges);
  }

  world.run_and_sync_errors([&] {
    if (folder == nullptr) return;
    const comm::Activity::Scope reading = world.activity().enter_long_phase("the resumption");
    for (const auto& [path, reason] : search.damaged) {
      progress.warn(fmt::format("{} is damaged, and is skipped: {}. It is now called {}", path.string(), reason,
                                folder->checkpoints().rename_with_prefix(path, "damaged").filename().string()));
    }
    folder->start_training(manifest.step());
    for (const std::int64_t step : start.diverged_steps) {
      const std::filesystem::path path = folder->checkpoints().path_of(step);
      progress.print(
          fmt::format("{} is from the run's divergence, and is now called {}", path.string(),
                      folder->checkpoints().rename_with_prefix(path, CheckpointStore::diverged).filename().string()));
    }
    if (checkpoint != nullptr) {
      print_resumption(progress, *checkpoint, plan);
    } else if (folder->state() == RunState::interrupted) {
      progress.print(fmt::format("{} holds an unfinished attempt at this run, with no checkpoint; starting it again",
                                 plan.out.string()));
    }
  });
  return manifest.totals;
}

}  // namespace ringfuse::launch
