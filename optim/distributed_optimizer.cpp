#include <algorithm>
#include <cmath>
#include <set>
#include <utility>

#include <fmt/format.h>

#include <ringfuse/core/device.hpp>
#include <ringfuse/core/kernels/kernel.hpp>
#include <ringfuse/optim/distributed_optimizer.hpp>

namespace ringfuse::optim {
namespace {

/// A tied parameter is listed once, where backward finishes it: at its first use.
std::vector<NamedParameter> in_backward_order(std::vector<NamedParameter> parameters) {
  std::set<const Parameter*> seen;
  std::erase_if(parameters, [&](const NamedParameter& each) {
    return each.parameter->is_frozen() || !seen.insert(each.parameter).second;
  });
  if (parameters.empty()) throw Error("the optimizer was given no parameters to train");
  std::reverse(parameters.begin(), parameters.end());
  return parameters;
}

comm::BucketPlan plan_for(const std::vector<NamedParameter>& parameters, const comm::BucketOptions& options) {
  std::vector<comm::TensorSpec> tensors;
  tensors.reserve(parameters.size());
  for (const auto& [name, parameter] : parameters) tensors.push_back({name, parameter->shape()});
  return {std::move(tensors), options};
}

GradientScaler::Options judge_options(const DistributedOptions& options) {
  if (!options.scales_loss()) return {.clip_norm = options.clip_norm};
  const float scale = options.initial_loss_scale;
  if (options.loss_scale_is_static) return {scale, {scale, scale}, options.clip_norm};
  return {scale, {std::min(scale, 1.0F), max_loss_scale, options.loss_scale_growth_interval}, options.clip_norm};
}

}  // namespace

DistributedOptimizer::DistributedOptimizer(comm::Engine& engine, std::vector<NamedParameter> parameters,
                                           std::unique_ptr<Optimizer> optimizer, const DistributedOptions& options)
    : engine_(engine),
      world_(engine.world()),
      options_(options),
      replica_check_interval_(world_.size() > 1 ? options.replica_check_interval : 0),
      parameters_(in_backward_order(std::move(parameters))),
      exchange_(engine, plan_for(parameters_, options.fusion), 1 + step_flag_count),
      flat_(parameters_, exchange_.plan(), exchange_.gradients(), options.compute_type),
      scaler_(flat_.weights().device(), flat_.target(nullptr).segment_count, judge_options(options)),
      replica_check_(engine, exchange_.plan(), flat_.target(nullptr)),
      optimizer_(std::move(optimizer)),
      one_(Tensor::from_floats(engine.device(), {}, std::array{1.0F})) {
  world_.require_same({{"the compute type", std::string(name_of(options.compute_type))},
                       {"the loss scale", fmt::to_string(options.initial_loss_scale)},
                       {"the loss scale's growth interval", fmt::to_string(options.loss_scale_growth_interval)},
                       {"the kind of loss scale", options.loss_scale_is_static ? "static" : "dynamic"},
                       {"keeping master weights", fmt::to_string(options.keeps_master_weights)},
                       {"counting gradient ranges", fmt::to_string(options.counts_gradient_ranges)},
                       {"the clipping norm", fmt::to_string(options.clip_norm)},
                       {"the steps between checks of the replicas", fmt::to_string(options.replica_check_interval)}});
  exchange_.forbid_join("a rank that joins would miss the optimizer's updates. Keep calling step, without backward");
  world_.broadcast(flat_.weights(), 0);
  flat_.refresh_half_weights();
  if (!options.keeps_master_weights) flat_.round_weights();
  if (options.counts_gradient_ranges) ranges_.emplace(engine, plan(), flat_.target(nullptr));
  optimizer_->prepare(flat_.weights(), std::ssize(parameters_), flat_.target(nullptr).segment_count);
  for (std::size_t tensor = 0; tensor < parameters_.size(); ++tensor) {
    parameters_[tensor].parameter->on_gradient_ready([this, tensor] {
      if (exchanging_) hand_over(tensor);
    });
  }
}

DistributedOptimizer::~DistributedOptimizer() {
  for (const NamedParameter& each : parameters_) each.parameter->on_gradient_ready(nullptr);
}

void DistributedOptimizer::accumulate(const Variable& loss, double share) {
  if (exchanging_) throw Error("accumulate came after backward; a step's last micro-batch is the one for backward");
  run_backward(loss, share);
}

void DistributedOptimizer::backward(const Variable& loss, std::optional<double> share) {
  if (exchanging_) throw Error("backward ran twice in one step; use accumulate for all micro-batches but the last");
  exchanging_ = true;
  run_backward(loss, share.value_or(1.0 / world_.size()));
}

void DistributedOptimizer::run_backward(const Variable& loss, double share) {
  if (loss.value().size() != 1) throw Error(fmt::format("the loss must be one value, not {}", to_string(loss.shape())));
  const ProfileRange range(engine_.device(), "backward");
  world_.activity().enter("backward");
  engine_.clock().enter(comm::Phase::backward);
  // The engine averages over the ranks; with this weight, that is the mean over all samples.
  const auto weight = static_cast<float>(share * world_.size());
  const Tensor& step_loss = exchange_.scalars();  // The first of them.
  const Tensor seed = Tensor::empty(step_loss.device(), {});
  seed.stream().launch(kernels::Unary<kernels::Multiply>{scaler_.loss_scale().operand(), seed.operand(), 1, {weight}});
  if (share > 0) {  // A program's own mean over no samples may be NaN.
    seed.stream().launch(kernels::Binary<kernels::AddScaled>{
        step_loss.operand(), loss.value().operand(), step_loss.operand(), 1, {weight}});
  }
  loss.backward(seed);
}

void DistributedOptimizer::hand_over(std::size_t tensor) {
  if (ranges_) ranges_->count(tensor);
  exchange_.mark_ready(tensor);
}

std::optional<StepReport> DistributedOptimizer::step(double learning_rate) {
  const ProfileRange range(engine_.device(), "optimizer");
  for (std::size_t tensor = 0; tensor < parameters_.size(); ++tensor) {
    Parameter& parameter = *parameters_[tensor].parameter;
    // An earlier micro-batch may have reached it, though the last one did not.
    if (parameter.has_gradient() && !exchange_.is_ready(tensor)) hand_over(tensor);
    parameter.clear_gradient();
  }
  world_.activity().enter("the exchange of gradients");
  engine_.clock().enter(comm::Phase::exchange);
  exchange_.finish_step();
  engine_.clock().enter(comm::Phase::optimizer);
  exchanging_ = false;
  world_.activity().enter("the update");

  const StepReport report{.step = ++steps_, .learning_rate = static_cast<float>(learning_rate)};
  kernels::UpdateTarget target = flat_.target(scaler_.device_state());
  target.usage = exchange_.usage().data<float>();
  scaler_.judge(report.step, target, exchange_.scalars());
  optimizer_->update(target, report.learning_rate);
  if (!options_.keeps_master_weights) flat_.round_weights();
  exchange_.scalars().zero();
  engine_.clock().enter(comm::Phase::other);

  std::optional<StepReport> before = std::exchange(awaited_, report);
  if (before) before = complete(*before);
  replica_check_.finish();  // That of the step before, too.
  if (replica_check_interval_ > 0 && steps_ % replica_check_interval_ == 0) replica_check_.start(steps_);
  return before;
}

std::optional<StepReport> DistributedOptimizer::finish() {
  std::optional<StepReport> last = std::exchange(awaited_, std::nullopt);
  if (last) last = complete(*last);
  if (replica_check_interval_ > 0) replica_check_.start(steps_);
  replica_check_.finish();
  return last;
}

void DistributedOptimizer::raise(StepFlag flag) {
  exchange_.scalars().view(1 + static_cast<std::int64_t>(flag), {}).copy_from(one_);
}

std::vector<ParameterState> DistributedOptimizer::state() const {
  std::vector<ParameterState> all;
  for (const auto& [name, values, is_like_weights] : optimizer_->slots()) {
    for (std::size_t tensor = 0; tensor < parameters_.size(); ++tensor) {
      const Tensor own = is_like_weights
                             ? values.view(plan().offset_of(tensor), plan().tensors()[tensor].shape)
                             : values.rows({static_cast<std::int64_t>(tensor), 1}).reshape({values.shape().at(1)});
      all.push_back({{name, own, is_like_weights}, parameters_[tensor]});
    }
  }
  return all;
}

std::int64_t DistributedOptimizer::state_bytes() const {
  std::int64_t bytes = 0;
  for (const Optimizer::Slot& slot : optimizer_->slots()) bytes += slot.values.bytes();
  return bytes;
}

void DistributedOptimizer::resume(const Counters& counters, const std::vector<TensorRanges>& ranges) {
  counters_ = counters;
  steps_ = counters.steps;
  scaler_.restore({counters.loss_scale, counters.clean_steps, counters.skipped_steps});
  if (ranges_ && world_.rank() == 0) ranges_->start_from(ranges);
}

std::vector<TensorRanges> DistributedOptimizer::gradient_ranges() const {
  return ranges_ ? ranges_->totals() : std::vector<TensorRanges>();
}

kernels::StepState DistributedOptimizer::wait_for_verdict(std::int64_t step) {
  const comm::Activity::Scope waiting = world_.activity().wait_for_device();
  return scaler_.verdict(step);
}

StepReport DistributedOptimizer::complete(StepReport report) {
  const kernels::StepState state = wait_for_verdict(report.step);
  engine_.check();
  report.loss = state.loss;
  report.gradient_norm = state.gradient_norm;
  report.loss_scale = state.used_loss_scale;
  report.skipped_so_far = state.skipped_steps;
  if (state.skip) report.overflowed = parameters_.at(state.first_bad_tensor).name;
  report.flags = state.flags;
  counters_ = {report.step, state.skipped_steps, state.skip ? counters_.skipped_in_a_row + 1 : 0, state.loss_scale,
               state.clean_steps};
  const bool is_static = options_.scales_loss() && options_.loss_scale_is_static;
  if (is_static ? counters_.skipped_in_a_row >= static_scale_patience : state.beyond_scaling) give_up(report);
  return report;
}

void DistributedOptimizer::give_up(const StepReport& report) {
  // The next step's reductions may be in flight. A rank that left them now would look like a network fault to the
  // others.
  wait_for_verdict(steps_);
  world_.barrier();
  const bool scales = options_.scales_loss();
  if (scales && options_.loss_scale_is_static && std::isfinite(report.loss)) {
    throw comm::JobError(
        fmt::format("steps {} to {} all overflowed at the static loss scale of {:g}, the last one in {}. Lower that "
                    "scale, or use a dynamic one",
                    report.step - counters_.skipped_in_a_row + 1, report.step, report.loss_scale, report.overflowed),
        /*bad_input=*/false);
  }
  const bool has_updated = report.skipped_so_far < report.step;
  const std::string message =
      fmt::format("training {} at step {}: the gradient of {} is not finite{}, and the loss is {:g}. {}{}",
                  has_updated ? "diverged" : "failed with the starting weights", report.step, report.overflowed,
                  scales ? fmt::format(" even at a loss scale of {:g}", report.loss_scale) : "", report.loss,
                  has_updated ? "Lower the learning rate, warm up for longer or clip the gradient"
                              : "Look for very large values in the data or in --init",
                  scales ? "; or use bf16, which has more range than fp16" : "");
  if (has_updated) throw Diverged(message);
  throw comm::JobError(message, /*bad_input=*/false);
}

}  // namespace ringfuse::optim
