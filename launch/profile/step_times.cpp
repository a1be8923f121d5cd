#include <algorithm>

#include <ringfuse/launch/profile/step_times.hpp>

namespace ringfuse::launch {
namespace {

constexpr std::int64_t warmup_steps = 3;
constexpr std::size_t max_rates = 4096;

}  // namespace

void StepTimes::add(double seconds, std::int64_t samples, bool is_full_batch) {
  ++steps_;
  // A GPU is a step behind, so an early step alone may take only the time to queue it.
  const std::int64_t averaged = steps_ <= warmup_steps ? steps_ : std::min<std::int64_t>(steps_ - warmup_steps, 20);
  const double weight = 1 / static_cast<double>(averaged);
  recent_seconds_ += weight * (seconds - recent_seconds_);
  recent_samples_ += weight * (static_cast<double>(samples) - recent_samples_);

  if (!is_full_batch || steps_ <= warmup_steps || full_steps_++ % stride_ != 0) return;
  rates_.push_back(static_cast<double>(samples) / seconds);
  if (rates_.size() < max_rates) return;
  for (std::size_t kept = 0; kept < max_rates / 2; ++kept) rates_[kept] = rates_[2 * kept];
  rates_.resize(max_rates / 2);
  stride_ *= 2;
}

double StepTimes::median_samples_per_s() const {
  if (rates_.empty()) return recent_samples_per_s();
  std::vector<double> rates = rates_;
  const auto median = rates.begin() + (std::ssize(rates) - 1) / 2;
  std::nth_element(rates.begin(), median, rates.end());
  return *median;
}

}  // namespace ringfuse::launch
