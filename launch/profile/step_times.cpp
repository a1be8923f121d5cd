#include <algorithm>

#include <ringfuse/launch/profile/step_times.hpp>

namespace ringfuse::launch {
namespace {

constexpr std::int64_t warmup_steps = 3;
constexpr std::size_t max_rates = 4096;

}  // namespace

void StepTimes::add(double seconds, std::int64_t samples, bool is_full_batch) {
  ++steps_;
  last_rate_ = static_cast<double>(samples) / seconds;
  const double weight = 1 / static_cast<double>(std::clamp<std::int64_t>(steps_ - warmup_steps, 1, 20));
  recent_seconds_ += weight * (seconds - recent_seconds_);
  recent_samples_ += weight * (static_cast<double>(samples) - recent_samples_);

  if (!is_full_batch || steps_ <= warmup_steps || full_steps_++ % stride_ != 0) return;
  rates_.push_back(last_rate_);
  if (rates_.size() < max_rates) return;
  for (std::size_t kept = 0; kept < max_rates / 2; ++kept) rates_[kept] = rates_[2 * kept];
  rates_.resize(max_rates / 2);
  stride_ *= 2;
}

double StepTimes::median_samples_per_s() const {
  if (rates_.empty()) return last_rate_;
  std::vector<double> rates = rates_;
  const auto median = rates.begin() + (std::ssize(rates) - 1) / 2;
  std::nth_element(rates.begin(), median, rates.end());
  return *median;
}

}  // namespace ringfuse::launch
