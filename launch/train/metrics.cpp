#include <algorithm>
#include <cmath>

#include <ringfuse/launch/train/metrics.hpp>

namespace ringfuse::launch {
namespace {

// Enough for a plot.
constexpr std::int64_t max_plotted_samples = 2000;
constexpr std::int64_t max_plotted_targets = 64;

}  // namespace

void ConfusionMatrix::add(const Tensor& logits, const Tensor& labels) {
  const std::vector<float> values = logits.to_floats();
  std::vector<std::int32_t> numbers(labels.size());
  std::ranges::copy(labels.to_bytes(), std::as_writable_bytes(std::span(numbers)).begin());
  const std::size_t classes = values.size() / numbers.size();
  for (std::size_t row = 0; row < numbers.size(); ++row) {
    const std::span own = std::span(values).subspan(row * classes, classes);
    ++counts_[{numbers[row], std::ranges::max_element(own) - own.begin()}];
  }
}

std::vector<ConfusionCell> ConfusionMatrix::reduce(comm::World& world) const {
  const auto cells_of = [](const auto& counts) {
    std::vector<ConfusionCell> cells;
    cells.reserve(counts.size());
    for (const auto& [classes, count] : counts) cells.push_back({classes.first, classes.second, count});
    return cells;
  };
  decltype(counts_) all;
  for (const std::vector<ConfusionCell>& cells : world.all_gather_lists(cells_of(counts_))) {
    for (const auto& [label, prediction, count] : cells) all[{label, prediction}] += count;
  }
  return cells_of(all);
}

RegressionMetrics::RegressionMetrics(const data::TargetSpec& targets, std::int64_t samples, bool keeps_values)
    : targets_(targets), stride_(keeps_values ? divide_up(samples, max_plotted_samples) : 0), sums_(targets.count()) {}

void RegressionMetrics::add(const Tensor& outputs, const Tensor& labels, std::int64_t first) {
  // A model with its own loss may output something else, such as a mean and a variance.
  if (outputs.size() != labels.size()) return;
  const std::vector<float> predicted = outputs.to_floats();
  const std::vector<float> values = labels.to_floats();
  for (std::int64_t at = 0; at < std::ssize(values); ++at) {
    if (std::isnan(values[at])) continue;
    const std::int64_t sample = first + at / targets_.count();
    const std::int64_t target = at % targets_.count();
    const double value = values[at];
    const double error = predicted[at] - value;
    Sums& sums = sums_[target];
    ++sums.count;
    sums.squared_errors += error * error;
    sums.absolute_errors += std::abs(error);
    sums.values += value;
    sums.squared_values += value * value;
    if (stride_ > 0 && sample % stride_ == 0 && target < max_plotted_targets)
      points_.push_back({sample, target, values[at], predicted[at]});
  }
}

std::vector<TargetErrors> RegressionMetrics::reduce(comm::World& world) const {
  const std::vector<std::vector<Sums>> by_rank = world.all_gather_lists(sums_);
  std::vector<TargetErrors> errors;
  for (std::int64_t target = 0; target < targets_.count(); ++target) {
    Sums all;
    for (const std::vector<Sums>& sums : by_rank) {
      all.count += sums[target].count;
      for (double Sums::*sum : {&Sums::squared_errors, &Sums::absolute_errors, &Sums::values, &Sums::squared_values})
        all.*sum += sums[target].*sum;
    }
    TargetErrors& found = errors.emplace_back(TargetErrors{targets_.names[target], all.count});
    if (all.count == 0) continue;
    const auto count = static_cast<double>(all.count);
    found.rmse = targets_.deviation[target] * std::sqrt(all.squared_errors / count);
    found.mae = targets_.deviation[target] * all.absolute_errors / count;
    const double spread = all.squared_values - all.values * all.values / count;
    if (spread > 1e-12 * all.squared_values) found.r2 = 1 - all.squared_errors / spread;
  }
  if (stride_ == 0) return errors;

  std::vector<Point> points;
  for (const std::vector<Point>& own : world.all_gather_lists(points_))
    points.insert(points.end(), own.begin(), own.end());
  std::ranges::sort(points, {}, &Point::sample);
  for (const auto& [sample, target, value, output] : points) {
    errors[target].true_values.push_back(targets_.mean[target] + targets_.deviation[target] * value);
    errors[target].predicted_values.push_back(targets_.mean[target] + targets_.deviation[target] * output);
  }
  return errors;
}

}  // namespace ringfuse::launch
