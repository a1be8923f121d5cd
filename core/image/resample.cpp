#include <algorithm>
#include <cmath>
#include <cstring>
#include <type_traits>

#include <ringfuse/core/image/resample.hpp>
#include <ringfuse/core/simd.hpp>

namespace ringfuse::image {
namespace {

using Quad = float __attribute__((vector_size(16)));

/// The filter weights of one axis. Every output pixel has the same number of taps, so that the loops are predictable.
struct Taps {
  explicit Taps(const AxisMapping& axis) : firsts(axis.count) {
    for (std::int64_t pixel = 0; pixel < axis.count; ++pixel) count = std::max(count, axis.support_of(pixel).size);
    weights.resize(axis.count * count);
    const std::int64_t last_first = axis.reach().end() - count;
    const double slope = 1 / std::max(axis.step, 1.0);
    for (std::int64_t pixel = 0; pixel < axis.count; ++pixel) {
      const Range support = axis.support_of(pixel);
      firsts[pixel] = std::min(support.begin, last_first);
      float* own = &weights[pixel * count + support.begin - firsts[pixel]];
      const double first_distance = static_cast<double>(support.begin) + 0.5 - axis.centre_of(pixel);
      float total = 0;
      for (std::int64_t tap = 0; tap < support.size; ++tap) {
        const double distance = std::abs(first_distance + static_cast<double>(tap)) * slope;
        total += own[tap] = static_cast<float>(filter_weight(axis.filter, distance));
      }
      for (std::int64_t tap = 0; tap < support.size; ++tap) own[tap] /= total;
    }
  }

  std::int64_t count = 1;
  std::vector<std::int64_t> firsts;
  std::vector<float> weights;
};

template <class Value>
void mix_rows(const Value* first, std::int64_t stride, const float* weights, std::int64_t taps, float* __restrict line,
              std::int64_t length) {
  for (std::int64_t i = 0; i < length; ++i) line[i] = weights[0] * static_cast<float>(first[i]);
  for (std::int64_t tap = 1; tap < taps; ++tap) {
    const float weight = weights[tap];
    const Value* row = first + tap * stride;
    if (weight == 0) continue;
    for (std::int64_t i = 0; i < length; ++i) line[i] += weight * static_cast<float>(row[i]);
  }
}

/// Four channels at a time, so it reads and writes up to three values too many. `Count` is that of the taps, or 0.
template <int Count>
void mix_columns(const float* line, std::int64_t line_begin, const Taps& taps, std::int64_t channels, float* out) {
  const std::int64_t count = Count > 0 ? Count : taps.count;
  const float* weights = taps.weights.data();
  for (const std::int64_t first : taps.firsts) {
    const float* in = line + (first - line_begin) * channels;
    for (std::int64_t channel = 0; channel < channels; channel += 4) {
      Quad sum{};
      for (std::int64_t tap = 0; tap < count; ++tap) {
        Quad values;
        std::memcpy(&values, in + tap * channels + channel, sizeof values);
        sum += weights[tap] * values;
      }
      std::memcpy(out + channel, &sum, sizeof sum);
    }
    weights += count;
    out += channels;
  }
}

void mix_columns(const float* line, std::int64_t line_begin, const Taps& taps, std::int64_t channels, float* out) {
  switch (channels == 3 ? taps.count : 0) {
    case 2:
      return mix_columns<2>(line, line_begin, taps, 3, out);
    case 3:
      return mix_columns<3>(line, line_begin, taps, 3, out);
    case 4:
      return mix_columns<4>(line, line_begin, taps, 3, out);
    default:
      return mix_columns<0>(line, line_begin, taps, channels, out);
  }
}

template <class Value>
void store(const float* values, std::int64_t count, Value* __restrict out) {
  for (std::int64_t i = 0; i < count; ++i) {
    if constexpr (std::is_integral_v<Value>) {
      // NOLINTNEXTLINE(bugprone-incorrect-roundings): what is below zero is clamped.
      out[i] = static_cast<Value>(std::clamp(static_cast<int>(values[i] + 0.5F), 0, 255));
    } else {
      out[i] = values[i];
    }
  }
}

}  // namespace

double filter_weight(Filter filter, double distance) {
  if (filter == Filter::bilinear) return std::max(1 - distance, 1e-20);       // The total is never zero.
  if (distance < 1) return (1.5 * distance - 2.5) * distance * distance + 1;  // Keys's filter, with a = -0.5.
  return distance < 2 ? -0.5 * (distance - 1) * (distance - 2) * (distance - 2) : 0;
}

AxisMapping AxisMapping::on_shrunk(int factor) const {
  const std::int64_t first = bounds.begin / factor;
  return {count, begin / factor, step / factor, {first, divide_up(bounds.end(), factor) - first}, filter};
}

double AxisMapping::centre_of(std::int64_t pixel) const { return begin + (static_cast<double>(pixel) + 0.5) * step; }

Range AxisMapping::support_of(std::int64_t pixel) const {
  const double centre = centre_of(pixel);
  const double radius = std::max(step, 1.0) * (filter == Filter::bicubic ? 2 : 1);
  // NOLINTNEXTLINE(bugprone-incorrect-roundings): what is below zero is clamped, and lround would be a call.
  const auto nearest = [](double position) { return static_cast<std::int64_t>(position + 0.5); };
  const auto first = std::clamp(nearest(centre - radius), bounds.begin, bounds.end() - 1);
  return {first, std::clamp(nearest(centre + radius), first + 1, bounds.end()) - first};
}

Range AxisMapping::reach() const {
  const std::int64_t first = support_of(0).begin;
  return {first, support_of(count - 1).end() - first};
}

template <class Value>
void resample(const Picture<Value>& source, const AxisMapping& rows, const AxisMapping& columns, Value* out) {
  const Taps down(rows);
  const Taps across(columns);
  const Range reach = columns.reach();
  const std::int64_t channels = source.channels;
  const std::int64_t length = columns.count * channels;
  std::vector<float> line(reach.size * channels + 3);
  std::vector<float> mixed(length + 3);
  // Rows are mixed first: that vectorises fully, and leaves fewer of them for the columns.
  cpu::vectorized(cpu::best_simd(), [&] {
    for (std::int64_t row = 0; row < rows.count; ++row) {
      mix_rows(source.at(down.firsts[row], reach.begin), source.box.columns.size * channels,
               &down.weights[row * down.count], down.count, line.data(), reach.size * channels);
      mix_columns(line.data(), reach.begin, across, channels, mixed.data());
      store(mixed.data(), length, out + row * length);
    }
  });
}

template void resample(const Picture<std::uint8_t>&, const AxisMapping&, const AxisMapping&, std::uint8_t*);
template void resample(const Picture<float>&, const AxisMapping&, const AxisMapping&, float*);

}  // namespace ringfuse::image
