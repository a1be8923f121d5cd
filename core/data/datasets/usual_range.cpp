#include <algorithm>

#include <ringfuse/core/data/datasets/target_scale.hpp>
#include <ringfuse/core/data/datasets/usual_range.hpp>

namespace ringfuse::data {

std::optional<double> UsualRange::find_fill_value(std::span<const double> values) const {
  double least = low;
  double most = high;
  for (const double x : values) {
    least = std::fmin(least, x);
    most = std::fmax(most, x);
  }
  for (const double x : {least, most}) {
    // A heavy tail, as of rain, reaches far beyond the measured values, but it does not change their sign.
    const bool has_other_sign = x < 0 ? low >= 0 : high <= 0;
    const double margins = is_fill_value(x) ? 1 : has_other_sign ? 100 : 1e4;
    if (std::max(low - x, x - high) > margins * margin()) return x;
  }
  return std::nullopt;
}

std::vector<UsualRange> usual_ranges(const std::vector<FieldChannel>& channels, const Normalization& scale) {
  std::vector<UsualRange> ranges(channels.size());
  for (std::size_t each = 0; each < channels.size(); ++each) {
    if (channels[each].known == 0) continue;
    const ChannelStats& stats = channels[each].stats;
    // The extremes may be fill values themselves.
    UsualRange& range = ranges[each] = stats.second_min < stats.second_max
                                           ? UsualRange{stats.second_min, stats.second_max}
                                           : UsualRange{stats.min, stats.max};
    if (!scale.mean.empty()) {
      const double least = scale.mean[each] - scale.deviation[each];
      range.low = std::min(range.low, stats.min >= 0 && stats.range() > 0 ? std::max(least, 0.0) : least);
      range.high = std::max(range.high, scale.mean[each] + scale.deviation[each]);
    } else if (stats.range() == 0) {
      const double unit = std::max(stats.largest(), 1.0);
      range = {stats.min - unit, stats.max + unit};
    }
  }
  return ranges;
}

}  // namespace ringfuse::data
