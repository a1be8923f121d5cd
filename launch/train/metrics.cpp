#include <algorithm>
#include <cmath>
#include <numeric>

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

RegressionMetrics::RegressionMetrics(const data::InputSpec& spec, std::int64_t samples, bool keeps_values)
    : targets_(spec.targets),
      rows_per_sample_(spec.fields.has_field_targets ? element_count(spec.fields.targets[0].grid()) : 1),
      sums_(targets_.count()) {
  std::int64_t widest = 1;
  for (std::int64_t result = 0; std::ssize(result_of_) < targets_.count(); ++result) {
    const std::int64_t channels = spec.fields.has_field_targets ? spec.fields.targets[result].channels() : 1;
    result_of_.insert(result_of_.end(), channels, result);
    widest = std::max(widest, channels);
  }
  if (!keeps_values) return;
  stride_ = divide_up(samples * rows_per_sample_, divide_up(max_plotted_samples, widest));
  // A stride that shares a factor with the grid would keep only some of its columns.
  while (std::gcd(stride_, rows_per_sample_) > 1) ++stride_;
}

void RegressionMetrics::add(const Tensor& outputs, const Tensor& labels, std::int64_t first) {
  // A model with its own loss may output something else, such as a mean and a variance.
  if (outputs.size() != labels.size()) return;
  const std::vector<float> predicted = outputs.to_floats();
  const std::vector<float> values = labels.to_floats();
  const std::int64_t width = targets_.count();
  const std::int64_t rows = std::ssize(values) / width;
  for (std::int64_t target = 0; target < width; ++target) {
    Sums sums = sums_[target];
    for (std::int64_t at = target; at < rows * width; at += width) {
      if (std::isnan(values[at])) continue;
      const double value = values[at];
      const double error = predicted[at] - value;
      ++sums.count;
      sums.squared_errors += error * error;
      sums.absolute_errors += std::abs(error);
      sums.values += value;
      sums.squared_values += value * value;
    }
    sums_[target] = sums;
  }
  if (stride_ == 0) return;
  const std::int64_t first_row = first * rows_per_sample_;
  for (std::int64_t row = round_up(first_row, stride_); row < first_row + rows; row += stride_) {
    for (std::int64_t target = 0; target < width && result_of_[target] < max_plotted_targets; ++target) {
      const std::int64_t at = (row - first_row) * width + target;
      if (!std::isnan(values[at])) points_.push_back({row, target, values[at], predicted[at]});
    }
  }
}

/// Sums are kept in units of the first channel's deviation, since squares in the data's units may overflow.
TargetErrors RegressionMetrics::errors_of(Range channels, const std::vector<std::vector<Sums>>& by_rank) const {
  const double unit = targets_.deviation[channels.begin];
  Sums all;
  double spread = 0;
  for (std::int64_t target = channels.begin; target < channels.end(); ++target) {
    Sums own;
    for (const std::vector<Sums>& sums : by_rank) {
      own.count += sums[target].count;
      for (double Sums::*sum : {&Sums::squared_errors, &Sums::absolute_errors, &Sums::values, &Sums::squared_values})
        own.*sum += sums[target].*sum;
    }
    if (own.count == 0) continue;
    const double scale = targets_.deviation[target] / unit;
    all.count += own.count;
    all.squared_errors += scale * scale * own.squared_errors;
    all.absolute_errors += scale * own.absolute_errors;
    all.squared_values += scale * scale * own.squared_values;
    spread += scale * scale * (own.squared_values - own.values * own.values / static_cast<double>(own.count));
  }
  TargetErrors found{targets_.names[channels.begin], all.count};
  if (all.count == 0) return found;
  const auto count = static_cast<double>(all.count);
  found.rmse = unit * std::sqrt(all.squared_errors / count);
  found.mae = unit * all.absolute_errors / count;
  if (spread > 1e-12 * all.squared_values) found.r2 = 1 - all.squared_errors / spread;
  return found;
}

std::vector<TargetErrors> RegressionMetrics::reduce(comm::World& world) const {
  const std::vector<std::vector<Sums>> by_rank = world.all_gather_lists(sums_);
  std::vector<TargetErrors> errors;
  for (Range channels; channels.end() < targets_.count();) {
    channels = {channels.end(), std::ssize(std::ranges::equal_range(result_of_, std::ssize(errors)))};
    errors.push_back(errors_of(channels, by_rank));
  }
  if (stride_ == 0) return errors;

  std::vector<Point> points;
  for (const std::vector<Point>& own : world.all_gather_lists(points_))
    points.insert(points.end(), own.begin(), own.end());
  std::ranges::sort(points, {}, [](const Point& point) { return std::pair(point.row, point.target); });
  for (const auto& [row, target, value, output] : points) {
    TargetErrors& found = errors[result_of_[target]];
    found.true_values.push_back(targets_.mean[target] + targets_.deviation[target] * value);
    found.predicted_values.push_back(targets_.mean[target] + targets_.deviation[target] * output);
  }
  return errors;
}

}  // namespace ringfuse::launch
