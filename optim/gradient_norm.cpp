#include <ringfuse/optim/gradient_norm.hpp>

namespace ringfuse::optim {

GradientNorm::GradientNorm(Device& device, const FlatLayout& layout, float clip_norm)
    : squares_(device, layout, 1), clip_norm_(clip_norm) {}

GradientNorm::PartialSums GradientNorm::compute(const kernels::UpdateTarget& target) const {
  squares_.add_up(0, target, target.gradients, &target.state->loss_scale);
  const auto [sums, segments, count] = squares_.finish(target);
  return {sums, segments, count, clip_norm_};
}

}  // namespace ringfuse::optim
