#pragma once

#include <optional>
#include <span>

#include <ringfuse/core/data/datasets/field_statistics.hpp>
#include <ringfuse/core/data/options.hpp>

namespace ringfuse::data {

/// Where the values of a channel were found to lie. By default it holds all values.
struct UsualRange {
  double low = -INFINITY;
  double high = INFINITY;

  /// No value within this distance of the range is suspect.
  double margin() const { return high - low; }

  /// The least or the largest of the values, if it seems to stand for a missing one.
  std::optional<double> find_fill_value(std::span<const double> values) const;
};

/// The range of each channel. It includes a standard deviation around the mean of `scale`, since the few samples of an
/// evaluation may all be calm.
std::vector<UsualRange> usual_ranges(const std::vector<FieldChannel>& channels, const Normalization& scale);

}  // namespace ringfuse::data
