#pragma once

#include <cmath>
#include <cstdint>

#include <ringfuse/core/kernels/math.hpp>
#include <ringfuse/core/kernels/operand.hpp>

// Batch norm and layer norm, on [rows, columns]. Their parameters and statistics are fp32, whatever the values' type.

namespace ringfuse::kernels {

inline constexpr float norm_epsilon = 1e-5F;

RINGFUSE_FORMULA float normalize(float x, float mean, float scale, float bias) { return (x - mean) * scale + bias; }

/// Normalises each row.
struct LayerNorm {
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  Operand in;
  Operand out;
  const float* weight = nullptr;
  const float* bias = nullptr;
  float* means = nullptr;  ///< For each row, as the next.
  float* inverse_deviations = nullptr;
  Operand normal{};  ///< Optional; receives the values in front of the weight and the bias.
  Operand addend{};  ///< Optional, with the next: in + addend is written to `sum`, and that is normalised.
  Operand sum{};

  RINGFUSE_FORMULA float inverse_deviation(float squares) const {
    return 1 / std::sqrt(squares / static_cast<float>(columns) + norm_epsilon);
  }
};

/// Reads the weight and the statistics of `forward`, and its `normal` if it has one, else its input.
struct LayerNormGradient {
  LayerNorm forward;
  Operand upstream;
  Operand addend;  ///< Optional; added to the input's gradient.
  Operand in_gradient;
  float* weight_gradient = nullptr;
  float* bias_gradient = nullptr;
  Operand rounded_in_gradient{};  ///< Optional; receives the input's gradient once more, in another type.

  /// A row's normal values are (source - centre) * scale.
  RINGFUSE_FORMULA bool has_normal() const { return forward.normal.data != nullptr; }
  RINGFUSE_FORMULA Operand source() const { return has_normal() ? forward.normal : forward.in; }
  RINGFUSE_FORMULA float centre(std::int64_t row) const { return has_normal() ? 0 : forward.means[row]; }
  RINGFUSE_FORMULA float scale(std::int64_t row) const { return has_normal() ? 1 : forward.inverse_deviations[row]; }

  /// `weighted` is upstream * weight, `mean` its mean over the row, and `slope` that of weighted * normal.
  static RINGFUSE_FORMULA float formula(float weighted, float normal, float mean, float slope,
                                        float inverse_deviation) {
    return (weighted - mean - normal * slope) * inverse_deviation;
  }
};

// Each pass of batch norm takes three kernels: sums over the rows, figures for each column, and a map. The sums are
// fp64 and may be added up over the ranks in between.

/// sums = [the sum of x, the sum of x^2] for each column, and then the row count. Back ends add up x minus the column's
/// first value, so that a large mean does not cancel the variance.
struct ColumnMoments {
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  Operand in;
  double* sums = nullptr;

  RINGFUSE_FORMULA void conclude(std::int64_t column, double first, double sum, double squares) const {
    const auto count = static_cast<double>(rows);
    sums[column] = sum + count * first;
    sums[columns + column] = squares + first * (2 * sum + count * first);
    if (column == 0) sums[2 * columns] = count;
  }
};

/// What batch norm knows of each column.
struct ColumnFigures {
  float* means = nullptr;
  float* inverse_deviations = nullptr;
  float* scales = nullptr;  ///< The weight over the deviation.
  const float* biases = nullptr;
};

/// For ForEach column. Without `sums` it takes the running statistics; with them it updates those, as PyTorch does.
struct SettleBatchNorm {
  static constexpr float momentum = 0.1F;

  std::int64_t columns = 0;
  const double* sums = nullptr;
  const float* weight = nullptr;
  float* running_mean = nullptr;
  float* running_variance = nullptr;
  ColumnFigures figures;

  RINGFUSE_FORMULA void operator()(std::int64_t column) const {
    double mean = running_mean[column];
    double variance = running_variance[column];
    if (const double count = sums != nullptr ? sums[2 * columns] : 0; count > 0) {
      mean = sums[column] / count;
      variance = sums[columns + column] / count - mean * mean;
      if (variance < 0) variance = 0;
      // One value has no variance. And a step that overflows is skipped, so it must not spoil these for good.
      if (count > 1 && variance < 1e38) {
        running_mean[column] += momentum * (static_cast<float>(mean) - running_mean[column]);
        running_variance[column] +=
            momentum * (static_cast<float>(variance * count / (count - 1)) - running_variance[column]);
      }
    }
    figures.means[column] = static_cast<float>(mean);
    figures.inverse_deviations[column] = static_cast<float>(1 / std::sqrt(variance + norm_epsilon));
    figures.scales[column] = weight[column] * figures.inverse_deviations[column];
  }
};

/// out = normalize(in) + residual, then ReLU if asked.
struct BatchNorm {
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  Operand in;
  Operand residual;  ///< Optional.
  Operand out;
  ColumnFigures figures;
  bool relu = false;
  ColumnFigures residual_figures{};  ///< Optional; the residual is normalised too, with these.

  /// Optional, where the device's layout has them: a bit for each value, set where ReLU let it through. They need eight
  /// columns at a time, and operands that are aligned to 16 bytes.
  std::uint8_t* relu_bits = nullptr;
};

/// With g the gradient in front of ReLU: sums = [the sum of g, the sum of g * normal] for each column.
///
/// If `masked` is given, g is written there, and `forward.relu_bits` or else `forward.out` says where ReLU cut. If not,
/// that is worked out again from `forward.in`, which is right only without a residual.
struct BatchNormSums {
  BatchNorm forward;
  Operand upstream;
  Operand masked;
  double* sums = nullptr;
  float* weight_gradient = nullptr;
  float* bias_gradient = nullptr;
  Operand second_upstream{};  ///< Optional, with `masked`; added to the first.

  /// `moment` is the sum of g * (x - mean).
  RINGFUSE_FORMULA void conclude(std::int64_t column, double sum, double moment) const {
    sums[column] = sum;
    sums[forward.columns + column] = moment * forward.figures.inverse_deviations[column];
    bias_gradient[column] = static_cast<float>(sum);
    weight_gradient[column] = static_cast<float>(sums[forward.columns + column]);
  }
};

/// For ForEach column: what the batch's own statistics take away from the gradient.
struct SettleBatchNormGradient {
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

/// Under `forward.relu`, it works out from `forward.in` where ReLU cut.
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

}  // namespace ringfuse::kernels
