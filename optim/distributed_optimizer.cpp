#include <algorithm>
#include <string>
#include <utility>

#include <fmt/format.h>

#include <ringfuse/core/device.hpp>
#include <ringfuse/optim/distributed_optimizer.hpp>
#include <ringfuse/optim/replicated_parameters.hpp>
#include <ringfuse/optim/sharding/sharded_parameters.hpp>

namespace ringfuse::optim {
namespace {

GradientScaler::Options scaler_options(const DistributedOptions& options) {
  using Mode = GradientScaler::Mode;
  if (!options.scales_loss()) return {};
  const float scale = options.initial_loss_scale;
  if (options.loss_scale_is_static) return {Mode::fixed, scale, {scale, scale}};
  return {Mode::dynamic, scale, {std::min(scale, 1.0F), max_loss_scale, options.loss_scale_growth_interval}};
}

/// Returns the world.
comm::World& require_same_options(comm::World& world, const DistributedOptions& options) {
  world.require_same({{"the compute type", std::string(name_of(options.compute_type))},
                      {"the loss scale", fmt::to_string(options.initial_loss_scale)},
                      {"the loss scale's growth interval", fmt::to_string(options.loss_scale_growth_interval)},
                      {"the kind of loss scale", options.loss_scale_is_static ? "static" : "dynamic"},
                      {"keeping master weights", fmt::to_string(options.keeps_master_weights)},
                      {"counting gradient ranges", fmt::to_string(options.counts_gradient_ranges)},
                      {"the clipping norm", fmt::to_string(options.clip_norm)},
                      {"the steps between checks of the replicas", fmt::to_string(options.replica_check_interval)}});
  return world;
}

}  // namespace

DistributedOptimizer::DistributedOptimizer(comm::Engine& engine, const std::vector<NamedParameter>& parameters,
                                           std::unique_ptr<Optimizer> optimizer, const DistributedOptions& options,
                                           ShardedParameters* shards)
    : engine_(engine),
      world_(require_same_options(engine.world(), options)),
      replicated_(shards != nullptr
                      ? nullptr
                      : std::make_unique<ReplicatedParameters>(engine, parameters, options.fusion, options.compute_type,
                                                               GradientReducer::scalar_count)),
      store_(shards != nullptr ? shards->connect(&engine, parameters, GradientReducer::scalar_count) : *replicated_),
      reducer_(engine, store_),
      updater_(store_, std::move(optimizer), options.keeps_master_weights),
      scaler_(engine.device(), scaler_options(options)),
      norm_(engine.device(), store_.layout(), options.clip_norm),
      replica_check_(engine, store_.replicas()),
      replica_check_interval_(world_.size() > 1 ? options.replica_check_interval : 0) {
  if (options.counts_gradient_ranges) reducer_.enable_ranges();
}

void DistributedOptimizer::accumulate(const Variable& loss, double share) {
  reducer_.accumulate(loss, share, scaler_.loss_scale());
}

void DistributedOptimizer::backward(const Variable& loss, std::optional<double> share) {
  reducer_.backward(loss, share.value_or(1.0 / world_.size()), scaler_.loss_scale());
}

std::optional<StepReport> DistributedOptimizer::step(double learning_rate) {
  const ProfileRange range(engine_.device(), "optimizer");
  reducer_.finish_step();
  engine_.clock().enter(comm::Phase::optimizer);
  world_.activity().enter("the update");

  // PyTorch's AMP recipe is unscale_, clip_grad_norm_, scaler.step and scaler.update. Here the scaler runs before the
  // step: it decides on skipping and on the clipping factor, which the update then reads on the device.
  const StepReport report{.step = ++steps_, .learning_rate = static_cast<float>(learning_rate)};
  const kernels::UpdateTarget target = store_.target(scaler_.device_state());
  const GradientNorm::PartialSums norm = norm_.compute(target);
  scaler_.update(report.step, norm, store_.scalars());
  updater_.step(target, report.learning_rate);
  reducer_.reset_scalars();
  engine_.clock().enter(comm::Phase::other);

  std::optional<StepReport> previous = std::exchange(pending_report_, report);
  if (previous) previous = complete_report(*previous);
  replica_check_.finish();  // The check that the previous step started, if any.
  if (replica_check_interval_ > 0 && steps_ % replica_check_interval_ == 0) {
    store_.wait_for_transfers();
    replica_check_.start(steps_);
  }
  return previous;
}

std::optional<StepReport> DistributedOptimizer::finish() {
  std::optional<StepReport> last = std::exchange(pending_report_, std::nullopt);
  if (last) last = complete_report(*last);
  store_.wait_for_transfers();
  if (replica_check_interval_ > 0) replica_check_.start(steps_);
  replica_check_.finish();
  return last;
}

void DistributedOptimizer::resume(const Counters& counters, const std::vector<TensorRanges>& ranges) {
  steps_ = counters.steps;
  scaler_.restore(counters);
  store_.publish_weights(/*rounds=*/false);
  store_.wait_for_transfers();
  if (const auto& counted = reducer_.ranges(); counted && world_.rank() == 0) counted->restore(ranges);
}

std::vector<TensorRanges> DistributedOptimizer::gradient_ranges() const {
  const auto& counted = reducer_.ranges();
  return counted ? counted->totals() : std::vector<TensorRanges>();
}

kernels::StepState DistributedOptimizer::wait_for_decision(std::int64_t step) {
  const comm::Activity::Scope waiting = world_.activity().wait_for_device();
  return scaler_.wait_for_decision(step);
}

StepReport DistributedOptimizer::complete_report(StepReport report) {
  const kernels::StepState decision = wait_for_decision(report.step);
  engine_.check();
  report.loss = decision.loss;
  report.gradient_norm = decision.gradient_norm;
  report.loss_scale = decision.used_loss_scale;
  report.skipped_so_far = decision.skipped_steps;
  if (decision.skip) report.overflowed = store_.parameters().at(decision.first_bad_tensor).name;
  report.flags = decision.flags;
  scaler_.count_step(report.step, decision);
  if (!scaler_.is_overflow_fatal(decision)) return report;

  // The next step's reductions may be in flight. A rank that left them now would look like a network fault to the
  // others.
  store_.wait_for_transfers();
  wait_for_decision(steps_);
  world_.barrier();
  scaler_.throw_overflow_error(report);
}

}  // namespace ringfuse::optim
