#include <algorithm>
#include <cmath>
#include <cstring>

#include <ringfuse/core/cpu/executors.hpp>
#include <ringfuse/core/cpu/rows.hpp>

namespace ringfuse::cpu {
namespace {

struct RowGradient {
  std::int32_t classes;
  std::int32_t label;
  float log_sum;
  float smoothing;
  float scale;
};

/// `buffer` has room for the row, and may be where the logits are.
void write_gradient(Simd simd, RowGradient row, const float* logits, float* buffer, Operand result) {
  float* out = place_for(result, buffer);
#pragma omp simd
  for (std::int32_t c = 0; c < row.classes; ++c) {
    const float target = kernels::target_of(c == row.label, row.smoothing, row.classes);
    out[c] = kernels::logit_gradient(logits[c], row.log_sum, target, row.scale);
  }
  write_floats(simd, out, result, row.classes);
}

}  // namespace

void execute(const Team& team, const kernels::CrossEntropy& loss) {
  team.parallel_for(loss.rows, loss.classes, [&](Range part) {
    Floats buffer(loss.classes);
    for (std::int64_t row = part.begin; row < part.end(); ++row) {
      const Operand stored = loss.logits + row * loss.row_size();
      const float* logits = read_floats(team.simd, stored, buffer.data(), loss.classes);
      const float largest = fold(
          loss.classes, -INFINITY, [=](auto c) { return logits[c]; }, [](float a, float b) { return b > a ? b : a; });
      double sum = 0;
      double gaps = 0;
      for_each_piece({0, loss.classes}, tile_size, [&](Range piece) {
        const float* some = logits + piece.begin;
        sum += sum_over(piece.size, [=](auto c) { return kernels::exponential(some[c] - largest); });
        if (loss.smoothing > 0) gaps += sum_over(piece.size, [=](auto c) { return largest - some[c]; });
      });
      const float label_logit = loss.has_label(row) ? logits[loss.labels[row]] : NAN;
      // Which class comes first matters only where the label's logit is a largest one.
      const std::int64_t prediction =
          label_logit == largest ? std::find(logits, logits + loss.classes, largest) - logits : loss.classes;
      loss.finalize(row, largest, static_cast<float>(std::log(sum)), static_cast<float>(gaps), label_logit, prediction);
      if (loss.gradient_scale == 0) continue;
      write_gradient(team.simd,
                     {static_cast<std::int32_t>(loss.classes), loss.labels[row], loss.log_sums[row], loss.smoothing,
                      loss.gradient_scale},
                     logits, buffer.data(), stored);
      std::memset((stored + loss.classes).data, 0, loss.padding * size_of(stored.type));
    }
  });
}

void execute(const Team& team, const kernels::CrossEntropyGradient& loss) {
  team.parallel_for(loss.rows, loss.classes, [&](Range part) {
    const auto classes = static_cast<std::int32_t>(loss.classes);
    Floats buffer(classes);
    for (std::int64_t row = part.begin; row < part.end(); ++row) {
      const float* logits = read_floats(team.simd, loss.logits + row * classes, buffer.data(), classes);
      write_gradient(team.simd, {classes, loss.labels[row], loss.log_sums[row], loss.smoothing, loss.scale_of(row)},
                     logits, buffer.data(), loss.gradient + row * classes);
    }
  });
}

}  // namespace ringfuse::cpu
