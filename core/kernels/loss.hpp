#pragma once

#include <cstdint>

#include <ringfuse/core/kernels/elementwise.hpp>
#include <ringfuse/core/kernels/list.hpp>
#include <ringfuse/core/kernels/math.hpp>
#include <ringfuse/core/kernels/operand.hpp>

// The kernels and formulas of the loss functions.
namespace ringfuse::kernels {

/// The gradient of one row's loss for one of its logits, times `scale`.
RINGFUSE_FORMULA float logit_gradient(float logit, float log_sum, float target, float scale) {
  return (exponential(logit - log_sum) - target) * scale;
}

/// `smoothing` is the share of the target that is spread over all classes.
RINGFUSE_FORMULA float target_of(bool is_label, float smoothing, std::int64_t classes) {
  return smoothing / static_cast<float>(classes) + (is_label ? 1 - smoothing : 0.0F);
}

/// Softmax cross-entropy for each row of logits[rows, classes + padding]. A label out of range gives a NaN loss.
struct CrossEntropy {
  Operand logits;
  const std::int32_t* labels = nullptr;
  std::int64_t rows = 0;
  std::int64_t classes = 0;
  float* losses = nullptr;
  float* log_sums = nullptr;  ///< log(sum(exp(row))), for the gradient.
  float* hits = nullptr;      ///< 1 where the first largest logit is the label's, else 0.
  float smoothing = 0;
  std::int64_t padding = 0;  ///< Padding values at the end of each row.

  /// If it is not 0, each logit is overwritten with its gradient times this scale, and the padding with zeros.
  float gradient_scale = 0;

  RINGFUSE_FORMULA std::int64_t row_size() const { return classes + padding; }
  RINGFUSE_FORMULA bool has_label(std::int64_t row) const { return labels[row] >= 0 && labels[row] < classes; }

  /// Writes a row's results. `log_sum` is log(sum(exp(logit - largest))), `gaps` is the sum of largest - logit, and
  /// `prediction` is the class of the first largest logit.
  RINGFUSE_FORMULA void finalize(std::int64_t row, float largest, float log_sum, float gaps, float label_logit,
                                 std::int64_t prediction) const {
    log_sums[row] = largest + log_sum;
    losses[row] = (1 - smoothing) * (largest - label_logit) + log_sum;
    if (smoothing > 0) losses[row] += smoothing * gaps / static_cast<float>(classes);
    hits[row] = has_label(row) && prediction == labels[row] ? 1.0F : 0.0F;
  }
};

/// The gradient of `factor` times the sum of the rows' losses, given the gradient `*upstream` of that sum.
struct CrossEntropyGradient {
  Operand logits;
  const std::int32_t* labels = nullptr;
  std::int64_t rows = 0;
  std::int64_t classes = 0;
  const float* log_sums = nullptr;
  const float* upstream = nullptr;
  float factor = 1;
  Operand gradient;
  float smoothing = 0;
  bool is_per_row = false;  ///< Then `upstream` has the gradient of each row's loss.

  RINGFUSE_FORMULA float scale_of(std::int64_t row) const { return upstream[is_per_row ? row : 0] * factor; }
  RINGFUSE_FORMULA float formula(float logit, float log_sum, bool is_label, float scale) const {
    return logit_gradient(logit, log_sum, target_of(is_label, smoothing, classes), scale);
  }
};

/// A regression loss, as a function of the error: its square, its magnitude, or Huber's blend of the two.
struct ErrorFunction {
  enum class Kind : std::uint8_t { squared, absolute, huber };

  Kind kind = Kind::squared;
  float delta = 1;             ///< Where Huber's loss turns from quadratic to linear.
  bool masks_missing = false;  ///< A target of NaN then gives neither loss nor gradient.

  RINGFUSE_FORMULA bool is_masked(float target) const { return masks_missing && target != target; }
};

struct TargetError {
  ErrorFunction function;

  RINGFUSE_FORMULA float operator()(float x, float target) const {
    const float error = function.is_masked(target) ? 0.0F : x - target;
    const float size = error < 0 ? -error : error;
    if (function.kind == ErrorFunction::Kind::squared) return error * error;
    if (function.kind == ErrorFunction::Kind::absolute) return size;
    return size < function.delta ? 0.5F * error * error : function.delta * (size - 0.5F * function.delta);
  }
};

/// The gradient of `factor` times the sum of the losses, given the gradient `*upstream` of that sum.
struct TargetErrorGradient {
  ErrorFunction function;
  const float* upstream = nullptr;
  float factor = 1;

  RINGFUSE_FORMULA float operator()(float x, float target) const {
    const float error = function.is_masked(target) ? 0.0F : x - target;
    if (function.kind == ErrorFunction::Kind::squared) return error * (2 * factor * *upstream);
    // An output that has overflowed must give no finite gradient, or the step would not be skipped.
    const float nan_if_infinite = error * 0.0F;
    const bool is_absolute = function.kind == ErrorFunction::Kind::absolute;
    const float slope = is_absolute ? 1.0F : function.delta;
    const float knee = is_absolute ? 0.0F : function.delta;
    const float clipped = error > knee ? slope : error < -knee ? -slope : error;
    return (clipped + nan_if_infinite) * (factor * *upstream);
  }
};

using LossKernels = List<CrossEntropy, CrossEntropyGradient, Binary<TargetError>, Binary<TargetErrorGradient>>;

}  // namespace ringfuse::kernels
