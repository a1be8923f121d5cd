#include <algorithm>

#include <ringfuse/launch/loss_history.hpp>

namespace ringfuse::launch {
namespace {

/// A quarter of what was gained may be lost again. Being strict costs no more than one checkpoint's room.
double highest_healthy_loss(const LossHistory& losses) {
  return losses.lowest + std::max((losses.first - losses.lowest) / 4, std::abs(losses.first) / 10);
}

}  // namespace

void LossHistory::add(std::int64_t step, double loss, double median) {
  if (std::isnan(first)) first = loss;
  peak = std::fmax(peak, loss);
  recent = median;
  lowest = std::fmin(lowest, median);
  if (std::max(loss, median) <= highest_healthy_loss(*this)) healthy_until = step;
}

bool LossHistory::has_blown_up() const {
  return recent > highest_healthy_loss(*this) && (recent > 3 * std::abs(first) || peak > 20 * std::abs(first));
}

}  // namespace ringfuse::launch
