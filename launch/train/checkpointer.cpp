#include <algorithm>
#include <cmath>

#include <fmt/format.h>

#include <ringfuse/core/machine.hpp>
#include <ringfuse/launch/checkpoint/interval.hpp>
#include <ringfuse/launch/checkpoint/writer.hpp>
#include <ringfuse/launch/train/checkpointer.hpp>
#include <ringfuse/models/weights.hpp>

namespace ringfuse::launch {

Checkpointer::Checkpointer(comm::World& world, const RunConfig& config, const Workload& workload,
                           const TrainingPlan& plan, const optim::DistributedOptimizer& optimizer, RunFolder* folder,
                           Progress& progress)
    : world_(world),
      config_(config.checkpoint),
      batch_size_(config.loop.batch_size.value_or(0)),
      seed_(config.seed.value),
      plan_(plan),
      model_(*workload.model),
      optimizer_(optimizer),
      progress_(progress),
      is_sharded_(workload.shards != nullptr),
      latest_step_(optimizer.counters().steps) {
  world.require_same({{"--no-checkpoints", fmt::to_string(config_.is_off)},
                      {"--checkpoint-every", fmt::to_string(config_.every_steps)}});
  world.run_and_sync_errors([&] {
    if (config_.is_off || (folder == nullptr && !is_sharded_)) return;
    CheckpointWriter::Save save;
    if (folder != nullptr) save = std::bind_front(&RunFolder::save_checkpoint, folder);
    writer_ = std::make_unique<CheckpointWriter>(
        world, save, model_, workload.shards.get(), optimizer,
        models::complete_metadata(*workload.kind, workload.blueprint.size, workload.metadata), plan.statistics_differ);
    constexpr double slow_disk_bytes_per_s = 100e6;
    const int writing_nodes = is_sharded_ ? std::min(world.topology().node_count(), 8) : 1;
    seconds_per_save_ = static_cast<double>(writer_->bytes()) / slow_disk_bytes_per_s / writing_nodes;
  });
  for (const NamedParameter& each : model_.parameters()) {
    each.parameter->before_assign([this] {
      if (is_saving()) before_update();
    });
  }
}

Checkpointer::~Checkpointer() {
  for (const NamedParameter& each : model_.parameters()) each.parameter->before_assign({});
}

double Checkpointer::interval() const {
  if (config_.every_minutes) return 60 * *config_.every_minutes;
  const FailuresSoFar so_far = failures_.value_or(FailuresSoFar());
  const double failure_interval =
      estimate_failure_interval(so_far.count, so_far.seconds + seconds_since_launch(), failures_.has_value());
  // The first save measures the cost, so it is not put off for long on a guess.
  if (saved_ == 0) return std::min(optimal_checkpoint_interval({0, seconds_per_save_}, failure_interval), 600.0);
  const auto saves = static_cast<double>(saved_);
  return optimal_checkpoint_interval({seconds_waited_ / saves, seconds_writing_ / saves}, failure_interval);
}

bool Checkpointer::is_due_by_time() {
  if (!writer_ || world_.rank() != 0 || config_.every_minutes == 0 || since_last_.seconds() < interval()) return false;
  if (writer_->is_busy()) return false;
  since_last_ = {};
  return true;
}

Manifest Checkpointer::make_manifest(const RunTotals& own) {
  const std::int64_t step = optimizer_.counters().steps;
  return {.is_sharded = is_sharded_,
          .settings = plan_.identity,
          .ranks = world_.size(),
          .device = model_.device().kind(),
          .global_batch = plan_.sampler.global_batch,
          .batch_size = batch_size_,
          .seed = seed_,
          .epoch = plan_.sampler.epoch_of(step) + 1,
          .next_sample = plan_.sampler.positions(step).begin,
          .counters = optimizer_.counters(),
          .totals = reduce_totals(world_, own),
          .ranges = optimizer_.gradient_ranges()};
}

void Checkpointer::save(const RunTotals& own) {
  if (config_.is_off) return;
  const Stopwatch stopwatch;
  world_.activity().enter("the save");
  Manifest manifest = make_manifest(own);
  latest_step_ = manifest.step();
  RankStatistics statistics(world_, model_, plan_.statistics_differ);
  if (!writer_) return;
  collect(/*waits=*/true);
  writer_->start(std::move(manifest), std::move(statistics));
  if (config_.is_blocking) collect(/*waits=*/true);
  since_last_ = {};
  seconds_waited_ += stopwatch.seconds();
}

std::int64_t Checkpointer::bytes() const { return writer_ ? writer_->bytes() : 0; }

bool Checkpointer::is_saving() const { return writer_ && writer_->is_busy(); }

void Checkpointer::before_update() {
  const Stopwatch stopwatch;
  {
    const comm::Activity::Scope waiting =
        is_sharded_ ? world_.activity().enter_long_phase("the save") : world_.activity().wait_for_device();
    writer_->wait_for_copy();
  }
  collect(/*waits=*/false);
  seconds_waited_ += stopwatch.seconds();
}

void Checkpointer::collect(bool waits, bool warns) {
  if (!writer_ || !writer_->is_busy() || (!waits && !writer_->is_done())) return;
  const comm::Activity::Scope saving = world_.activity().enter_long_phase("the save");
  const CheckpointWriter::Result result = writer_->collect();
  if (result.failure.empty()) {
    seconds_writing_ += result.seconds;
    seconds_per_save_ = saved_++ == 0 ? result.seconds : std::max(seconds_per_save_, result.seconds);
  } else if ((failure_.empty() || since_warning_.seconds() > 300) && warns) {
    // The disk may work again for the next one.
    progress_.warn(fmt::format("no checkpoint of step {}: {}; training goes on, and the earlier checkpoints are intact",
                               result.step, result.failure));
    since_warning_ = {};
  }
  if (!result.warning.empty()) progress_.warn(result.warning);
  failure_ = result.failure;
}

std::string Checkpointer::wait() {
  const Stopwatch stopwatch;
  world_.run_and_sync_errors([&] { collect(/*waits=*/true, /*warns=*/false); });
  seconds_waited_ += stopwatch.seconds();
  return world_.broadcast(failure_, 0);
}

void Checkpointer::add_fields(JsonRecord& summary) const {
  summary.emplace_back("checkpoints", saved_);
  summary.emplace_back("checkpoint_wait_s", std::round(1000 * seconds_waited_) / 1000);
  summary.emplace_back("checkpoint_interval_s", config_.is_off ? 0 : std::round(1000 * interval()) / 1000);
}

}  // namespace ringfuse::launch
