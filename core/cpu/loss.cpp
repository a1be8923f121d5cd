#include <algorithm>
#include <cmath>
#include <limits>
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
      const auto log_sum = static_cast<float>(std::log(sum));

      const std::int64_t label = loss.labels[row];
      const bool known = label >= 0 && label < loss.classes;
      loss.log_sums[row] = *largest + log_sum;
      loss.losses[row] = known ? (*largest - logits[label]) + log_sum : std::numeric_limits<float>::quiet_NaN();
      loss.hits[row] = largest - logits == label ? 1.0F : 0.0F;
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
