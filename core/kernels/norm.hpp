#pragma once

#include <cmath>
#include <cstdint>

#include <ringfuse/core/kernels/elementwise.hpp>
#include <ringfuse/core/kernels/group_norm.hpp>
#include <ringfuse/core/kernels/list.hpp>
#include <ringfuse/core/kernels/math.hpp>
#include <ringfuse/core/kernels/operand.hpp>

// Batch norm and layer norm, on [rows, columns]. Their parameters and statistics are fp32, whatever the values' type.

namespace ringfuse::kernels {

inline constexpr float norm_epsilon = 1e-5F;

RINGFUSE_FORMULA float normalize(float x, float mean, float scale, float bias) { return (x - mean) * scale + bias; }

/// Normalises each row: layer norm, or RMS norm.
struct LayerNorm {
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  Operand in;
  Operand out;
  const float* weight = nullptr;
  const float* bias = nullptr;  ///< Optional.
  float* means = nullptr;       ///< One for each row, as are the inverse deviations.
  float* inverse_deviations = nullptr;
  Operand normal{};  ///< Optional; receives the normalised values before the weight and the bias.
  Operand addend{};  ///< Optional: in + addend is written to `sum`, and that is normalised.
  Operand sum{};
  float epsilon = norm_epsilon;
  bool is_rms = false;  ///< The means are taken as zero.

  RINGFUSE_FORMULA float inverse_deviation(float squares) const {
    return 1 / std::sqrt(squares / static_cast<float>(columns) + epsilon);
  }
};

/// Reads the weight and the statistics of `forward`, and its `normal` if it has one, else its input.
struct LayerNormGradient {
  LayerNorm forward;
  Operand upstream;
  Operand addend;  ///< Optional; added to the input's gradient.
  Operand in_gradient;
  float* weight_gradient = nullptr;
  float* bias_gradient = nullptr;  ///< Optional.
  Operand rounded_in_gradient{};   ///< Optional; receives the input's gradient once more, in another type.

  /// A row's normal values are (source - centre) * scale.
  RINGFUSE_FORMULA bool has_normal() const { return forward.normal.data != nullptr; }
  RINGFUSE_FORMULA Operand source() const { return has_normal() ? forward.normal : forward.in; }
  RINGFUSE_FORMULA float centre(std::int64_t row) const { return has_normal() ? 0 : forward.means[row]; }
  RINGFUSE_FORMULA float scale(std::int64_t row) const { return has_normal() ? 1 : forward.inverse_deviations[row]; }

  /// `weighted` is upstream * weight, `mean` its mean over the row (0 for RMS norm), and `slope` that of weighted *
  /// normal.
  static RINGFUSE_FORMULA float formula(float weighted, float normal, float mean, float slope,
                                        float inverse_deviation) {
    return (weighted - mean - normal * slope) * inverse_deviation;
  }
};

// Each pass of batch norm takes three kernels: sums over the rows, statistics for each column, and an elementwise map.
// The sums are fp64, and synchronised batch norm adds them up over the ranks after the first kernel.

/// sums = [the sum of x, the sum of x^2] for each column, and then the row count. Back ends add up x minus the column's
/// first value, so that a large mean does not cancel the variance.
struct ColumnMoments {
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  Operand in;
  double* sums = nullptr;

  RINGFUSE_FORMULA void finalize(std::int64_t column, double first, double sum, double squares) const {
    const auto count = static_cast<double>(rows);
    sums[column] = sum + count * first;
    sums[columns + column] = squares + first * (2 * sum + count * first);
    if (column == 0) sums[2 * columns] = count;
  }
};

/// The statistics and parameters that batch norm applies to each channel, which is a column.
struct ChannelStats {
  float* means = nullptr;
  float* inverse_deviations = nullptr;
  float* scales = nullptr;  ///< The weight over the deviation.
  const float* biases = nullptr;
};

/// A ForEach formula over the columns, which writes `stats`. Without `sums` it reads the running statistics; with them
/// it uses the batch's and updates the running ones, as PyTorch does.
struct FinalizeBatchNormStats {
  static constexpr float momentum = 0.1F;

  std::int64_t columns = 0;
  const double* sums = nullptr;
  const float* weight = nullptr;
  float* running_mean = nullptr;
  float* running_variance = nullptr;
  ChannelStats stats;

  RINGFUSE_FORMULA void operator()(std::int64_t column) const {
    double mean = running_mean[column];
    double variance = running_variance[column];
    if (const double count = sums != nullptr ? sums[2 * columns] : 0; count > 0) {
      mean = sums[column] / count;
      variance = sums[columns + column] / count - mean * mean;
      if (variance < 0) variance = 0;
      // One value has no variance. A step that overflows is skipped, so it must not ruin the running statistics.
      if (count > 1 && variance < 1e38) {
        running_mean[column] += momentum * (static_cast<float>(mean) - running_mean[column]);
        running_variance[column] +=
            momentum * (static_cast<float>(variance * count / (count - 1)) - running_variance[column]);
      }
    }
    stats.means[column] = static_cast<float>(mean);
    stats.inverse_deviations[column] = static_cast<float>(1 / std::sqrt(variance + norm_epsilon));
    stats.scales[column] = weight[column] * stats.inverse_deviations[column];
  }
};

/// out = normalize(in) + residual, then ReLU if asked.
struct BatchNorm {
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  Operand in;
  Operand residual;  ///< Optional.
  Operand out;
  ChannelStats stats;
  bool relu = false;
  ChannelStats residual_stats{};  ///< Optional; the residual is normalised too, with these.

  /// Optional, if the device's layout has `has_relu_bits`: a bit for each value, set where ReLU let it through. It
  /// needs a multiple of eight columns, and operands that are aligned to 16 bytes.
  std::uint8_t* relu_bits = nullptr;
};

/// With g the gradient before ReLU: sums = [the sum of g, the sum of g * normal] for each column.
///
/// If `masked` is given, g is written there, and ReLU's mask comes from `forward.relu_bits` or else `forward.out`.
/// Otherwise the mask is recomputed from `forward.in`, which is right only without a residual.
struct BatchNormSums {
  BatchNorm forward;
  Operand upstream;
  Operand masked;
  double* sums = nullptr;
  float* weight_gradient = nullptr;
  float* bias_gradient = nullptr;
  Operand second_upstream{};  ///< Optional, with `masked`; added to the first.

  /// `moment` is the sum of g * (x - mean).
  RINGFUSE_FORMULA void finalize(std::int64_t column, double sum, double moment) const {
    sums[column] = sum;
    sums[forward.columns + column] = moment * forward.stats.inverse_deviations[column];
    bias_gradient[column] = static_cast<float>(sum);
    weight_gradient[column] = static_cast<float>(sums[forward.columns + column]);
  }
};

/// A ForEach formula over the columns: the terms of the input's gradient that come through the batch's mean and
/// variance.
struct FinalizeBatchNormGradient {
  std::int64_t columns = 0;
  const double* sums = nullptr;
  const double* count = nullptr;  ///< Null if the running statistics were used.
  const float* inverse_deviations = nullptr;
  float* offsets = nullptr;
  float* slopes = nullptr;

  RINGFUSE_FORMULA void operator()(std::int64_t column) const {
    const double per_row = count != nullptr && *count > 0 ? 1 / *count : 0;
    offsets[column] = static_cast<float>(sums[column] * per_row);
    slopes[column] = static_cast<float>(sums[columns + column] * per_row * inverse_deviations[column]);
  }
};

/// The input's gradient. With `forward.relu`, it recomputes ReLU's mask from `forward.in`.
struct BatchNormGradient {
  BatchNorm forward;
  Operand upstream;
  const float* offsets = nullptr;
  const float* slopes = nullptr;
  Operand in_gradient;

  static RINGFUSE_FORMULA float formula(float gradient, float centred, float offset, float slope, float scale) {
    return (gradient - offset - centred * slope) * scale;
  }
};

using NormKernels =
    List<LayerNorm, LayerNormGradient, ColumnMoments, ForEach<FinalizeBatchNormStats>, BatchNorm, BatchNormSums,
         ForEach<FinalizeBatchNormGradient>, BatchNormGradient, GroupNorm, GroupNormGradient>;

}  // namespace ringfuse::kernels
