#pragma once

#include <cmath>
#include <cstdint>
#include <cstring>

#include <ringfuse/core/kernels/operand.hpp>

// The kernels that end a training step. They cover all parameters in one launch each, and take their decisions on the
// device, so the host never waits for one.

namespace ringfuse::kernels {

/// A chunk of one tensor in the flat parameter buffers, as in Apex's multi_tensor_apply: the unit of work of a thread
/// or a thread block.
struct Segment {
  static constexpr std::int64_t max_count = 8192;

  std::int64_t offset = 0;  ///< A multiple of 8, in buffers that are aligned to 16 bytes.
  std::int32_t count = 0;
  std::int32_t tensor = 0;
  bool decays = false;
};

/// The gradient scaler's state and its decision on the latest step. It lives in device memory.
struct StepState {
  float loss_scale = 1;  ///< For the coming backward pass. First, so that it can be read as a tensor of one value.
  std::int32_t clean_steps = 0;  ///< Steps without an overflow since the scale last changed.
  std::int64_t skipped_steps = 0;

  // The decision on the latest step.
  float loss = 0;
  float used_loss_scale = 1;
  float gradient_norm = 0;    ///< Unscaled, before clipping.
  float gradient_factor = 1;  ///< The update multiplies the gradient by this, to unscale and clip it.
  std::int32_t first_bad_tensor = -1;
  bool skip = false;
  bool overflowed_at_min_scale = false;  ///< The gradient was not finite, and there is no lower scale to try.
  std::uint16_t flags = 0;               ///< A bit for each flag that any rank set.
};

/// sums[s] = the sum of the squares of the values in segment s, added in an order that never varies.
struct SegmentSquares {
  const float* values = nullptr;
  const Segment* segments = nullptr;
  std::int64_t segment_count = 0;
  const float* scale = nullptr;  ///< Optional; each value is first divided by it.
  float* sums = nullptr;
};

/// Where a value lies in the range of fp16.
enum class Magnitude : std::uint8_t { zero, lost, subnormal, normal, near_overflow, overflow };
inline constexpr int magnitude_count = 6;

/// Adds to counts[s, m] the number of values in segment s that have the Magnitude m.
struct SegmentRanges {
  const float* values = nullptr;
  const Segment* segments = nullptr;
  std::int64_t segment_count = 0;
  std::int64_t* counts = nullptr;

  /// "Near" is within a factor of four. NaN counts as an overflow.
  static RINGFUSE_FORMULA int magnitude_of(float value) {
    const float size = std::fabs(value);
    const auto above = [size](float bound) { return size <= bound ? 0 : 1; };
    const auto from = [size](float bound) { return size < bound ? 0 : 1; };
    return above(0) + above(0x1p-25F) + from(0x1p-14F) + from(0x1p14F) + from(65520);
  }
};

/// sums[s] = a checksum of the weights' bits in segment s. A change to any one weight changes it.
struct SegmentChecksums {
  const float* weights = nullptr;
  const Segment* segments = nullptr;
  std::int64_t segment_count = 0;
  std::uint32_t* sums = nullptr;

  /// One weight's term of the checksum. Both operations are invertible, so no change is lost. The shift keeps two
  /// flipped signs from cancelling.
  RINGFUSE_FORMULA std::uint32_t term(std::int64_t index) const {
    std::uint32_t bits = 0;
    std::memcpy(&bits, weights + index, sizeof bits);
    return (bits ^ (bits >> 15U)) * (2 * static_cast<std::uint32_t>(index) + 1);
  }
};

/// The scale halves after an overflow, and doubles after `growth_interval` steps without one.
struct LossScaleRule {
  float min_scale = 1;
  float max_scale = 1;
  std::int32_t growth_interval = 2000;
};

/// Adds up the segments' sums of squares to the gradient's norm, and decides from it on skipping, clipping and the next
/// loss scale.
struct DecideStep {
  const float* sums = nullptr;
  const Segment* segments = nullptr;
  std::int64_t segment_count = 0;
  const float* loss = nullptr;
  LossScaleRule rule;
  float clip_norm = 0;  ///< 0 is off.
  StepState* state = nullptr;
  const float* flags = nullptr;  ///< Averaged over the ranks, so a flag is set unless its value is zero.
  std::int32_t flag_count = 0;

  /// `first_bad` is the first segment whose sum is not finite, or `segment_count`.
  RINGFUSE_FORMULA void decide(double total, std::int64_t first_bad) const {
    StepState& s = *state;
    s.loss = *loss;
    s.flags = 0;
    for (std::int32_t flag = 0; flag < flag_count; ++flag) s.flags |= (flags[flag] != 0 ? 1U : 0U) << flag;
    s.used_loss_scale = s.loss_scale;
    s.gradient_norm = static_cast<float>(std::sqrt(total));
    s.skip = first_bad < segment_count;
    s.first_bad_tensor = s.skip ? segments[first_bad].tensor : -1;
    s.overflowed_at_min_scale = s.skip && s.loss_scale <= rule.min_scale;
    const float clip = clip_norm > 0 ? std::fmin(1.0F, clip_norm / (s.gradient_norm + 1e-6F)) : 1.0F;
    s.gradient_factor = clip / s.loss_scale;
    if (s.skip) {
      ++s.skipped_steps;
      s.clean_steps = 0;
      s.loss_scale = std::fmax(s.loss_scale / 2, rule.min_scale);
    } else if (++s.clean_steps >= rule.growth_interval) {
      s.clean_steps = 0;
      s.loss_scale = std::fmin(s.loss_scale * 2, rule.max_scale);
    }
  }
};

/// The flat buffers that every optimizer's update works on. An update does nothing when `state->skip` is set.
struct UpdateTarget {
  const Segment* segments = nullptr;
  std::int64_t segment_count = 0;
  const StepState* state = nullptr;
  float* gradients = nullptr;  ///< An update may overwrite them.
  float* weights = nullptr;
  Operand half_weights{};        ///< Optional; receives the new weights, rounded.
  const float* usage = nullptr;  ///< Optional; for each tensor, zero if no rank has a gradient for it.

  /// A tensor that no rank has a gradient for keeps its weights and its state, as in PyTorch.
  RINGFUSE_FORMULA bool is_unused(std::int64_t tensor) const { return usage != nullptr && usage[tensor] == 0; }
};

}  // namespace ringfuse::kernels
