#include <cstddef>

#include <ringfuse/core/device.hpp>
#include <ringfuse/core/kernels/kernel.hpp>
#include <ringfuse/optim/gradient_scaler.hpp>

namespace ringfuse::optim {

using kernels::StepState;

static_assert(offsetof(StepState, loss_scale) == 0 && sizeof(StepState) % sizeof(float) == 0);

GradientScaler::GradientScaler(Device& device, std::int64_t segment_count, Options options)
    : options_(options),
      state_(Tensor::empty(device, {sizeof(StepState) / sizeof(float)})),
      sums_(Tensor::empty(device, {segment_count})) {
  restore({.loss_scale = options.initial_scale});
  for (Copy& copy : copies_) copy = {device.staging_memory().allocate(sizeof(StepState)), device.make_event()};
}

GradientScaler::~GradientScaler() {
  for (const Copy& copy : copies_) wait_before_freeing(*copy.arrived);
}

void GradientScaler::restore(const StepState& state) {
  state_.stream().copy(state_.data(), &state, sizeof state, Stream::Copy::to_device);
  state_.stream().synchronize();
}

void GradientScaler::judge(std::int64_t step, const kernels::UpdateTarget& target, const Tensor& scalars) {
  Stream& stream = state_.stream();
  auto* state = state_.data<StepState>();
  stream.launch(kernels::SegmentSquares{target.gradients, target.segments, target.segment_count, &state->loss_scale,
                                        sums_.data<float>()});
  stream.launch(kernels::JudgeStep{sums_.data<float>(), target.segments, target.segment_count, scalars.data<float>(),
                                   options_.rule, options_.clip_norm, state, scalars.data<float>() + 1,
                                   static_cast<std::int32_t>(scalars.size() - 1)});
  const Copy& copy = copies_.at(step % 2);
  stream.copy(copy.state.get(), state, sizeof(StepState), Stream::Copy::to_host);
  stream.record(*copy.arrived);
}

StepState GradientScaler::verdict(std::int64_t step) const {
  const Copy& copy = copies_.at(step % 2);
  copy.arrived->synchronize();
  return *static_cast<const StepState*>(copy.state.get());
}

}  // namespace ringfuse::optim
