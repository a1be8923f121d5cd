#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <string>

#include <ringfuse/comm/world.hpp>
#include <ringfuse/core/device.hpp>
#include <ringfuse/optim/gradient_norm.hpp>
#include <ringfuse/optim/step_report.hpp>

namespace ringfuse::optim {

inline constexpr float max_loss_scale = 0x1p40F;

/// Under a static loss scale, this many overflows in a row end the run.
inline constexpr std::int64_t static_scale_patience = 20;

/// The gradient is not finite even at the lowest loss scale, and earlier updates are the likely cause.
class Diverged : public comm::JobError {
 public:
  explicit Diverged(const std::string& message) : JobError(message, /*bad_input=*/false) {}
};

/// PyTorch's GradScaler: it skips a step whose gradient is not finite and halves the loss scale, and doubles the scale
/// after enough clean steps. It decides from the norm of the reduced gradient, which has the same bits on all ranks, so
/// they agree without another message. Decisions stay on the device, and the host reads copies of them later.
class GradientScaler {
 public:
  enum class Mode : std::uint8_t { off, dynamic, fixed };

  struct Options {
    Mode mode = Mode::off;
    float initial_scale = 1;
    kernels::LossScaleRule rule{};
  };

  GradientScaler(Device& device, Options options);
  ~GradientScaler();

  /// A scalar on the device, to seed backward with.
  Tensor loss_scale() const { return state_.view(0, {}); }
  const kernels::StepState* device_state() const { return state_.data<kernels::StepState>(); }

  /// Queues the decision on a step: whether to skip it, the factor that unscales and clips its gradient, and the next
  /// loss scale. `scalars` are the step's loss and then its flags, which reach the host with the decision.
  void update(std::int64_t step, const GradientNorm::PartialSums& norm, const Tensor& scalars);

  /// Blocks until the decision on `step` is on the host. Only the last two steps' are kept.
  kernels::StepState wait_for_decision(std::int64_t step) const;

  /// Adds a step's decision to `counters`. Call it once for each step, in order.
  void count_step(std::int64_t step, const kernels::StepState& decision);
  const Counters& counters() const { return counters_; }
  void restore(const Counters& counters);

  /// After `count_step`: whether training must stop, since no lower scale is left or a static one keeps overflowing.
  bool is_overflow_fatal(const kernels::StepState& decision) const;

  /// Throws the JobError, or Diverged, that explains a fatal overflow.
  [[noreturn]] void throw_overflow_error(const StepReport& report) const;

 private:
  struct HostCopy {
    std::shared_ptr<void> state;
    std::unique_ptr<Event> arrived;
  };

  void upload(const kernels::StepState& state);

  Options options_;
  Tensor state_;
  std::array<HostCopy, 2> copies_;
  Counters counters_;
};

}  // namespace ringfuse::optim
