#pragma once

#include <cmath>
#include <cstdint>

#include <ringfuse/core/kernels/update.hpp>

// The optimizers' formulas. A rule's `at` gives the formula for one segment, which is called as
// `formula(gradient, weight, first_moment, second_moment)` and may change all that the rule declares.

namespace ringfuse::kernels {

/// Runs a rule over all parameters in one pass.
template <class Rule>
struct Update {
  UpdateTarget target;
  Rule rule;
  float* first_moments = nullptr;  ///< As many of the two as `Rule::moments` says.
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
  const float* trust = nullptr;  ///< Optional; a factor for each tensor.

  struct Formula {
    float learning_rate, momentum, weight_decay, unscale, trust;
    bool nesterov;

    RINGFUSE_FORMULA void operator()(float gradient, float& weight, float& velocity, float /*unused*/) const {
      const float push = (gradient * unscale + weight_decay * weight) * trust;
      velocity = momentum * velocity + push;
      weight -= learning_rate * (nesterov ? push + momentum * velocity : velocity);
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

/// 1 - beta^t of a tensor, where t counts its updates. It lives on the device, since only that knows of skipped steps.
struct AdamClock {
  double first_correction = 0;
  double second_correction = 0;
};

/// For ForEach tensor, ahead of the update.
struct AdvanceClocks {
  UpdateTarget target;
  AdamClock* clocks = nullptr;
  double beta1 = 0;
  double beta2 = 0;

  RINGFUSE_FORMULA void operator()(std::int64_t tensor) const {
    if (target.state->skip || target.leaves_alone(tensor)) return;
    AdamClock& clock = clocks[tensor];
    clock = {beta1 * clock.first_correction + (1 - beta1), beta2 * clock.second_correction + (1 - beta2)};
  }
};

/// AdamW, as PyTorch defines it. Unless it `Moves`, it leaves its direction in place of the gradient, for LAMB.
template <bool Moves>
struct AdamRule {
  static constexpr int moments = 2;
  static constexpr bool moves_weights = Moves;

  float learning_rate = 0;
  double beta1 = 0;
  double beta2 = 0;
  float epsilon = 0;
  float weight_decay = 0;
  const AdamClock* clocks = nullptr;

  struct Formula {
    float learning_rate, first_rate, second_rate, epsilon, weight_decay, unscale, first_boost, second_boost;

    RINGFUSE_FORMULA void operator()(float& gradient, float& weight, float& mean, float& square) const {
      const float unscaled = gradient * unscale;
      mean += first_rate * (unscaled - mean);
      square += second_rate * (unscaled * unscaled - square);
      const float direction = mean * first_boost / (std::sqrt(square * second_boost) + epsilon) + weight_decay * weight;
      if constexpr (Moves) {
        weight -= learning_rate * direction;
      } else {
        gradient = direction;
      }
    }
  };

  RINGFUSE_FORMULA Formula at(const Segment& segment, const StepState& state) const {
    const AdamClock& clock = clocks[segment.tensor];
    return {learning_rate,
            static_cast<float>(1 - beta1),
            static_cast<float>(1 - beta2),
            epsilon,
            segment.decays ? weight_decay : 0.0F,
            state.gradient_factor,
            static_cast<float>(1 / clock.first_correction),
            static_cast<float>(1 / clock.second_correction)};
  }
};

/// LAMB's second pass: a step along the direction that the first one left.
struct TrustedStepRule {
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

/// For ForEach segment: trust[tensor] = coefficient * |weight| / (|direction| + weight_decay * |weight|), from sums of
/// squares. It is 1 for a tensor of one dimension, and where either norm is zero.
struct SettleTrust {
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

}  // namespace ringfuse::kernels
