#pragma once

#include <array>
#include <cstdint>
#include <memory>

#include <ringfuse/core/kernels/update.hpp>
#include <ringfuse/core/tensor.hpp>

namespace ringfuse {
class Event;
}

namespace ringfuse::optim {

/// Dynamic loss scaling and clipping. Both follow from the norm of the reduced gradient, which has the same bits on all
/// ranks, so all decide alike without another message. The decisions stay on the device; the host gets copies later.
class GradientScaler {
 public:
  struct Options {
    float initial_scale = 1;
    kernels::LossScaleRule rule;
    float clip_norm = 0;
  };

  GradientScaler(Device& device, std::int64_t segment_count, Options options);
  ~GradientScaler();

  /// One value, to seed backward with.
  Tensor loss_scale() const { return state_.view(0, {}); }
  const kernels::StepState* device_state() const { return state_.data<kernels::StepState>(); }

  /// Queues the verdict on the gradients of a step. `scalars` are its loss, and then its flags.
  void judge(std::int64_t step, const kernels::UpdateTarget& target, const Tensor& scalars);

  void restore(const kernels::StepState& state);

  /// Waits for the verdict on one of the last two steps.
  kernels::StepState verdict(std::int64_t step) const;

 private:
  struct Copy {
    std::shared_ptr<void> state;
    std::unique_ptr<Event> arrived;
  };

  Options options_;
  Tensor state_;
  Tensor sums_;
  std::array<Copy, 2> copies_;
};

}  // namespace ringfuse::optim
