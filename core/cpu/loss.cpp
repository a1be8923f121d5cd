#include <algorithm>
#include <cmath>

#include <ringfuse/core/cpu/executors.hpp>
#include <ringfuse/core/cpu/rows.hpp>

namespace ringfuse::cpu {

void execute(const Team& team, const kernels::CrossEntropy& loss) {
  team.share(loss.rows, loss.classes, [&](Range part) {
    Floats buffer(loss.classes);
    for (std::int64_t row = part.begin; row < part.end(); ++row) {
      const float* logits = read_floats(team.simd, loss.logits + row * loss.classes, buffer.data(), loss.classes);
      const float largest = fold(
          loss.classes, -INFINITY, [=](auto c) { return logits[c]; }, [](float a, float b) { return b > a ? b : a; });
      double sum = 0;
      double gaps = 0;
      for_each_piece({0, loss.classes}, tile_size, [&](Range piece) {
        const float* some = logits + piece.begin;
        sum += sum_over(piece.size, [=](auto c) { return kernels::exponential(some[c] - largest); });
        if (loss.smoothing > 0) gaps += sum_over(piece.size, [=](auto c) { return largest - some[c]; });
      });
      const float of_label = loss.has_label(row) ? logits[loss.labels[row]] : NAN;
      // Which class comes first matters only where the label's logit is a largest one.
      const std::int64_t guess =
          of_label == largest ? std::find(logits, logits + loss.classes, largest) - logits : loss.classes;
      loss.conclude(row, largest, static_cast<float>(std::log(sum)), static_cast<float>(gaps), of_label, guess);
    }
  });
}

void execute(const Team& team, const kernels::CrossEntropyGradient& given) {
  team.share(given.rows, given.classes, [&](Range part) {
    const kernels::CrossEntropyGradient loss = given;  // A copy, which the stores below cannot alias.
    const float scale = *loss.upstream * loss.factor;
    const auto classes = static_cast<std::int32_t>(loss.classes);
    Floats buffer(classes);
    for (std::int64_t row = part.begin; row < part.end(); ++row) {
      const float* logits = read_floats(team.simd, loss.logits + row * classes, buffer.data(), classes);
      const Operand result = loss.gradient + row * classes;
      const float log_sum = loss.log_sums[row];
      const std::int32_t label = loss.labels[row];
      float* out = place_for(result, buffer.data());
#pragma omp simd
      for (std::int32_t c = 0; c < classes; ++c) out[c] = loss.formula(logits[c], log_sum, c == label, scale);
      write_floats(team.simd, out, result, classes);
    }
  });
}

}  // namespace ringfuse::cpu
