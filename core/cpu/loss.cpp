#include <algorithm>
#include <cmath>
#include <vector>

#include <ringfuse/core/cpu/executors.hpp>

namespace ringfuse::cpu {

void execute(const Team& team, const kernels::CrossEntropy& loss) {
  team.share(loss.rows, loss.classes, [&](Range part) {
    std::vector<float> buffer(loss.classes);
    for (std::int64_t row = part.begin; row < part.end(); ++row) {
      const float* logits = read_floats(team.simd, loss.logits + row * loss.classes, buffer.data(), loss.classes);
      const float* largest = std::max_element(logits, logits + loss.classes);
      double sum = 0;
      for (std::int64_t c = 0; c < loss.classes; ++c) sum += std::exp(logits[c] - *largest);
      const float of_label = loss.has_label(row) ? logits[loss.labels[row]] : NAN;
      loss.conclude(row, *largest, static_cast<float>(std::log(sum)), of_label, largest - logits);
    }
  });
}

void execute(const Team& team, const kernels::CrossEntropyGradient& loss) {
  const float scale = *loss.upstream * loss.factor;
  team.share(loss.rows, loss.classes, [&](Range part) {
    std::vector<float> buffer(loss.classes);
    for (std::int64_t row = part.begin; row < part.end(); ++row) {
      const float* logits = read_floats(team.simd, loss.logits + row * loss.classes, buffer.data(), loss.classes);
      const Operand result = loss.gradient + row * loss.classes;
      float* out = place_for(result, buffer.data());
      for (std::int64_t c = 0; c < loss.classes; ++c) {
        out[c] = kernels::CrossEntropyGradient::formula(logits[c], loss.log_sums[row], c == loss.labels[row], scale);
      }
      write_floats(team.simd, out, result, loss.classes);
    }
  });
}

}  // namespace ringfuse::cpu
