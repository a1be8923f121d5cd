#include <algorithm>

#include <ringfuse/launch/checkpoint/loss_history.hpp>

namespace ringfuse::launch {

void LossHistory::add(std::int64_t step, double loss, double median, double chance_loss) {
  if (std::isnan(first)) first = loss;
  peak = std::fmax(peak, loss);
  recent = median;
  lowest = std::fmin(lowest, median);
  // A quarter of what was gained may be lost again. Being strict costs no more than one checkpoint's room.
  double highest = lowest + std::max((first - lowest) / 4, std::abs(first) / 10);
  // After a spike, a model with no unit left alive is as good as it was at the start.
  if (first > 0 && peak > 3 * first) highest = std::min(highest, chance_loss > 0 ? 0.95 * chance_loss : 0.9 * first);
  if (std::max(loss, median) <= highest) healthy_until = step;
}

bool LossHistory::has_relapsed(std::int64_t step) const {
  constexpr std::int64_t longer_than_noise = 10;
  const bool has_risen = recent - lowest > std::max((first - lowest) / 2, std::abs(first) / 4);
  return step - healthy_until >= longer_than_noise ? has_risen || (first > 0 && peak > 20 * first)
                                                   : recent > 3 * std::abs(first);
}

}  // namespace ringfuse::launch
