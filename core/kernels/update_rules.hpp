#pragma once

#include <cmath>
#include <cstdint>

#include <ringfuse/core/kernels/elementwise.hpp>
#include <ringfuse/core/kernels/list.hpp>
#include <ringfuse/core/kernels/update.hpp>

// The optimizers' formulas. A rule's `at` gives the formula for one segment, which is called as
// `formula(gradient, weight, first_moment, second_moment)` and may change all that the rule declares.

namespace ringfuse::kernels {

/// Runs a rule over all parameters in one pass.
template <class Rule>
struct Update {
  UpdateTarget target;
  Rule rule;
  float* first_moments = nullptr;  ///< `Rule::moments` says how many of the two are used.
  float* second_moments = nullptr;
};

/// SGD with momentum, as PyTorch defines it. With `trust` it is LARS.
struct SgdRule {
  static constexpr int moments = 1;
  static constexpr bool moves_weights = true;

  float learning_rate = 0;
  float momentum = 0;
  float weight_decay = 0;
  bool nesterov = false;
  const float* trust = nullptr;  ///< Optional; a trust ratio for each tensor.

  struct Formula {
    float learning_rate, momentum, weight_decay, gradient_factor, trust;
    bool nesterov;

    RINGFUSE_FORMULA void operator()(float gradient, float& weight, float& velocity, float /*unused*/) const {
      const float step = (gradient * gradient_factor + weight_decay * weight) * trust;
      velocity = momentum * velocity + step;
      weight -= learning_rate * (nesterov ? step + momentum * velocity : velocity);
    }
  };

  RINGFUSE_FORMULA Formula at(const Segment& segment, const StepState& state) const {
    return {learning_rate,
            momentum,
            segment.decays ? weight_decay : 0.0F,
            state.gradient_factor,
            trust != nullptr ? trust[segment.tensor] : 1.0F,
            nesterov};
  }
};

/// Adam's 1 - beta^t for one tensor, where t counts its updates. It lives on the device, since the host learns of
/// skipped steps too late.
struct BiasCorrection {
  double first_correction = 0;
  double second_correction = 0;
};

/// A ForEach formula over the tensors, which runs before the update.
struct AdvanceBiasCorrections {
  UpdateTarget target;
  BiasCorrection* corrections = nullptr;
  double beta1 = 0;
  double beta2 = 0;

  RINGFUSE_FORMULA void operator()(std::int64_t tensor) const {
    if (target.state->skip || target.is_unused(tensor)) return;
    BiasCorrection& correction = corrections[tensor];
    correction = {beta1 * correction.first_correction + (1 - beta1),
                  beta2 * correction.second_correction + (1 - beta2)};
  }
};

/// AdamW, as PyTorch defines it. Without `Moves` it keeps the weights and overwrites the gradient with its direction,
/// which is LAMB's first pass.
template <bool Moves>
struct AdamRule {
  static constexpr int moments = 2;
  static constexpr bool moves_weights = Moves;

  float learning_rate = 0;
  double beta1 = 0;
  double beta2 = 0;
  float epsilon = 0;
  float weight_decay = 0;
  const BiasCorrection* corrections = nullptr;

  struct Formula {
    float learning_rate, first_rate, second_rate, epsilon, weight_decay, gradient_factor, first_debias, second_debias;

    RINGFUSE_FORMULA void operator()(float& gradient, float& weight, float& mean, float& square) const {
      const float unscaled = gradient * gradient_factor;
      mean += first_rate * (unscaled - mean);
      square += second_rate * (unscaled * unscaled - square);
      const float direction =
          mean * first_debias / (std::sqrt(square * second_debias) + epsilon) + weight_decay * weight;
      if constexpr (Moves) {
        weight -= learning_rate * direction;
      } else {
        gradient = direction;
      }
    }
  };

  RINGFUSE_FORMULA Formula at(const Segment& segment, const StepState& state) const {
    const BiasCorrection& correction = corrections[segment.tensor];
    return {learning_rate,
            static_cast<float>(1 - beta1),
            static_cast<float>(1 - beta2),
            epsilon,
            segment.decays ? weight_decay : 0.0F,
            state.gradient_factor,
            static_cast<float>(1 / correction.first_correction),
            static_cast<float>(1 / correction.second_correction)};
  }
};

/// LAMB's second pass: a step along the direction that the first one left.
struct LambStepRule {
  static constexpr int moments = 0;
  static constexpr bool moves_weights = true;

  float learning_rate = 0;
  const float* trust = nullptr;

  struct Formula {
    float rate;

    RINGFUSE_FORMULA void operator()(float direction, float& weight, float /*unused*/, float /*unused*/) const {
      weight -= rate * direction;
    }
  };

  RINGFUSE_FORMULA Formula at(const Segment& segment, const StepState& /*state*/) const {
    return {learning_rate * trust[segment.tensor]};
  }
};

/// A ForEach formula over the segments, which turns their sums of squares into
/// trust[tensor] = coefficient * |weight| / (|direction| + weight_decay * |weight|).
/// That is 1 for a tensor of one dimension, and where either norm is zero.
struct ComputeTrustRatios {
  UpdateTarget target;
  const float* weight_squares = nullptr;
  const float* direction_squares = nullptr;
  bool is_gradient = false;  ///< The direction is the unscaled gradient, which has yet to be clipped.
  float coefficient = 1;
  float weight_decay = 0;
  float* trust = nullptr;

  RINGFUSE_FORMULA void operator()(std::int64_t index) const {
    const Segment* segments = target.segments;
    const Segment first = segments[index];
    if (index > 0 && segments[index - 1].tensor == first.tensor) return;
    double weight = 0;
    double direction = 0;
    for (; index < target.segment_count && segments[index].tensor == first.tensor; ++index) {
      weight += weight_squares[index];
      direction += direction_squares[index];
    }
    weight = std::sqrt(weight);
    direction =
        std::sqrt(direction) * (is_gradient ? target.state->gradient_factor * target.state->used_loss_scale : 1);
    const bool adapts = first.decays && weight > 0 && direction > 0;
    trust[first.tensor] =
        adapts ? static_cast<float>(coefficient * weight / (direction + weight_decay * weight)) : 1.0F;
  }
};

/// A ForEach formula over the segments, which writes the sum of each tensor's. A tensor that has none is left out.
struct SumByTensor {
  const Segment* segments = nullptr;
  std::int64_t segment_count = 0;
  const float* of_segments = nullptr;
  float* of_tensors = nullptr;

  RINGFUSE_FORMULA void operator()(std::int64_t index) const {
    const std::int32_t tensor = segments[index].tensor;
    if (index > 0 && segments[index - 1].tensor == tensor) return;
    double sum = 0;
    for (; index < segment_count && segments[index].tensor == tensor; ++index) sum += of_segments[index];
    of_tensors[tensor] = static_cast<float>(sum);
  }
};

using UpdateKernels = List<SegmentSquares, SegmentChecksums, SegmentRanges, DecideStep, ForEach<AdvanceBiasCorrections>,
                           ForEach<ComputeTrustRatios>, ForEach<SumByTensor>, Update<SgdRule>, Update<AdamRule<true>>,
                           Update<AdamRule<false>>, Update<LambStepRule>>;

}  // namespace ringfuse::kernels
