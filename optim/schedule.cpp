#include <cmath>
#include <numbers>

#include <ringfuse/optim/schedule.hpp>

namespace ringfuse::optim {

double Schedule::rate_at(std::int64_t step) const {
  if (step < warmup_steps) return peak * static_cast<double>(step + 1) / static_cast<double>(warmup_steps);
  if (decay == Decay::constant) return peak;
  if (step >= total_steps) return floor;
  const double done = static_cast<double>(step - warmup_steps) / static_cast<double>(total_steps - warmup_steps);
  const double height = decay == Decay::linear ? 1 - done : (1 + std::cos(std::numbers::pi * done)) / 2;
  return floor + (peak - floor) * height;
}

}  // namespace ringfuse::optim
