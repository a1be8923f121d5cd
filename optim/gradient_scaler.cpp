#include <cmath>
#include <cstddef>

#include <fmt/format.h>

#include <ringfuse/core/kernels/kernel.hpp>
#include <ringfuse/optim/gradient_scaler.hpp>

namespace ringfuse::optim {

using kernels::StepState;

static_assert(offsetof(StepState, loss_scale) == 0 && sizeof(StepState) % sizeof(float) == 0);

GradientScaler::GradientScaler(Device& device, Options options)
    : options_(options), state_(Tensor::empty(device, {sizeof(StepState) / sizeof(float)})) {
  upload({.loss_scale = options.initial_scale});
  for (HostCopy& copy : copies_) copy = {device.staging_memory().allocate(sizeof(StepState)), device.make_event()};
}

GradientScaler::~GradientScaler() {
  for (const HostCopy& copy : copies_) wait_before_freeing(*copy.arrived);
}

void GradientScaler::upload(const StepState& state) {
  state_.stream().copy(state_.data(), &state, sizeof state, Stream::Copy::to_device);
  state_.stream().synchronize();
}

void GradientScaler::update(std::int64_t step, const GradientNorm::PartialSums& norm, const Tensor& scalars) {
  Stream& stream = state_.stream();
  auto* state = state_.data<StepState>();
  stream.launch(kernels::DecideStep{norm.squares, norm.segments, norm.segment_count, scalars.data<float>(),
                                    options_.rule, norm.clip_norm, state, scalars.data<float>() + 1,
                                    static_cast<std::int32_t>(scalars.size() - 1)});
  const HostCopy& copy = copies_.at(step % 2);
  stream.copy(copy.state.get(), state, sizeof(StepState), Stream::Copy::to_host);
  stream.record(*copy.arrived);
}

StepState GradientScaler::wait_for_decision(std::int64_t step) const {
  const HostCopy& copy = copies_.at(step % 2);
  copy.arrived->synchronize();
  return *static_cast<const StepState*>(copy.state.get());
}

void GradientScaler::count_step(std::int64_t step, const StepState& decision) {
  counters_ = {step, decision.skipped_steps, decision.skip ? counters_.skipped_in_a_row + 1 : 0, decision.loss_scale,
               decision.clean_steps};
}

void GradientScaler::restore(const Counters& counters) {
  counters_ = counters;
  upload({counters.loss_scale, counters.clean_steps, counters.skipped_steps});
}

bool GradientScaler::is_overflow_fatal(const StepState& decision) const {
  if (options_.mode == Mode::fixed) return counters_.skipped_in_a_row >= static_scale_patience;
  return decision.overflowed_at_min_scale;
}

void GradientScaler::throw_overflow_error(const StepReport& report) const {
  if (options_.mode == Mode::fixed && std::isfinite(report.loss)) {
    throw comm::JobError(
        fmt::format("steps {} to {} all overflowed at the static loss scale of {:g}, the last one in {}. Pass a lower "
                    "--static-loss-scale, or --loss-scale for a dynamic one",
                    report.step - counters_.skipped_in_a_row + 1, report.step, report.loss_scale, report.overflowed),
        /*bad_input=*/false);
  }
  const bool scales = options_.mode != Mode::off;
  const bool has_updated = report.skipped_so_far < report.step;
  const std::string message =
      fmt::format("training {} at step {}: the gradient of {} is not finite{}, and the loss is {:g}. {}{}",
                  has_updated ? "diverged" : "failed with the starting weights", report.step, report.overflowed,
                  scales ? fmt::format(" even at a loss scale of {:g}", report.loss_scale) : "", report.loss,
                  has_updated ? "Lower the learning rate (--lr), warm up for longer (--warmup-steps) or clip the "
                                "gradient (--clip-norm)"
                              : "Look for very large values in the data or in --init",
                  scales ? "; or use bf16 (--amp bf16), which has more range than fp16" : "");
  if (has_updated) throw Diverged(message);
  throw comm::JobError(message, /*bad_input=*/false);
}

}  // namespace ringfuse::optim
