#pragma once

#include <cmath>
#include <cstdint>

#include <ringfuse/core/kernels/elementwise.hpp>
#include <ringfuse/core/kernels/silu.hpp>

// Group norm, on [samples, pixels, channels]. Forward and backward each read their operands twice: for two sums of each
// channel of a sample, which are joined by groups in fp64, and for an elementwise map.

namespace ringfuse::kernels {

struct GroupNorm {
  enum class Activation : std::uint8_t { none, relu, silu };

  std::int64_t samples = 0;
  std::int64_t pixels = 0;
  std::int64_t channels = 0;
  std::int64_t group_size = 0;  ///< The channels in a group.
  Operand in;
  Operand out;
  const float* weight = nullptr;  ///< Optional, as is the bias.
  const float* bias = nullptr;
  float* means = nullptr;  ///< [samples, channels], as are the inverse deviations: each channel has its group's.
  float* inverse_deviations = nullptr;
  float epsilon = 0;
  Activation activation = Activation::none;

  RINGFUSE_FORMULA std::int64_t size() const { return samples * pixels * channels; }
  RINGFUSE_FORMULA double values_in_group() const { return static_cast<double>(pixels * group_size); }
  RINGFUSE_FORMULA float weight_of(std::int64_t channel) const { return weight != nullptr ? weight[channel] : 1; }
  RINGFUSE_FORMULA float bias_of(std::int64_t channel) const { return bias != nullptr ? bias[channel] : 0; }

  /// Writes a channel's statistics from its group's sums of x and of x^2.
  RINGFUSE_FORMULA void finalize(std::int64_t index, double sum, double squares) const {
    const double mean = sum / values_in_group();
    const double variance = squares / values_in_group() - mean * mean;
    means[index] = static_cast<float>(mean);
    inverse_deviations[index] = static_cast<float>(1 / std::sqrt((variance < 0 ? 0 : variance) + epsilon));
  }

  static RINGFUSE_FORMULA float activate(Activation kind, float y) {
    if (kind == Activation::none) return y;
    return kind == Activation::relu ? Relu()(y) : Silu()(y);
  }

  static RINGFUSE_FORMULA float gradient_before(Activation kind, float gradient, float y) {
    if (kind == Activation::none) return gradient;
    return kind == Activation::relu ? ReluGradient()(gradient, y) : SiluGradient()(gradient, y);
  }
};

/// Reads all that `forward` read, and its statistics. The input's gradient has the formula of layer norm's.
struct GroupNormGradient {
  GroupNorm forward;
  Operand upstream;
  Operand in_gradient;
  float* weight_gradient = nullptr;
  float* bias_gradient = nullptr;
  float* offsets = nullptr;  ///< Scratch memory of [samples, channels], as are the slopes.
  float* slopes = nullptr;

  /// With g the gradient before the activation, the sums are the group's of g * weight and of g * weight * normal.
  RINGFUSE_FORMULA void finalize(std::int64_t index, double sum, double moment) const {
    offsets[index] = static_cast<float>(sum / forward.values_in_group());
    slopes[index] = static_cast<float>(moment / forward.values_in_group());
  }
};

}  // namespace ringfuse::kernels
