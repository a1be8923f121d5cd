#include <algorithm>

#include <ringfuse/launch/checkpoint/loss_history.hpp>

namespace ringfuse::launch {

void LossHistory::add(std::int64_t step, double loss, double median, double chance_loss) {
  if (std::isnan(first)) first = loss;
  peak = std::fmax(peak, loss);
  recent = median;
  lowest = std::fmin(lowest, median);
  // A healthy run may give back a quarter of its improvement. A strict bound only keeps one more checkpoint on disk.
  double highest = lowest + std::max((first - lowest) / 4, std::abs(first) / 10);
  // A spike can kill every unit, which brings the loss back to about its first value. So it must beat chance too.
  if (first > 0 && peak > 3 * first) highest = std::min(highest, chance_loss > 0 ? 0.95 * chance_loss : 0.9 * first);
  if (std::max(loss, median) <= highest) healthy_until = step;
}

bool LossHistory::has_regressed(std::int64_t step) const {
  constexpr std::int64_t min_unhealthy_steps = 10;  // A shorter rise may be noise.
  const bool has_risen = recent - lowest > std::max((first - lowest) / 2, std::abs(first) / 4);
  return step - healthy_until >= min_unhealthy_steps ? has_risen || (first > 0 && peak > 20 * first)
                                                     : recent > 3 * std::abs(first);
}

}  // namespace ringfuse::launch
