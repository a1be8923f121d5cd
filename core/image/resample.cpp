#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <type_traits>

#include <ringfuse/core/image/resample.hpp>
#include <ringfuse/core/simd.hpp>

namespace ringfuse::image {
namespace {

using Quad = float __attribute__((vector_size(16)));

double centre_of(const AxisMapping& axis, std::int64_t pixel) {
  return axis.begin + (static_cast<double>(pixel) + 0.5) * axis.step;
}

Range support_of(const AxisMapping& axis, std::int64_t pixel) {
  const double centre = centre_of(axis, pixel);
  const double radius = std::max(axis.step, 1.0) * (axis.filter == Filter::bicubic ? 2 : 1);
  // NOLINTNEXTLINE(bugprone-incorrect-roundings): what is below zero is clamped, and lround would be a call.
  const auto nearest = [](double position) { return static_cast<std::int64_t>(position + 0.5); };
  const auto first = std::clamp(nearest(centre - radius), axis.bounds.begin, axis.bounds.end() - 1);
  return {first, std::clamp(nearest(centre + radius), first + 1, axis.bounds.end()) - first};
}

/// The bicubic filter is Keys's, with a = -0.5.
double filter_weight(Filter filter, double distance) {
  if (filter == Filter::bilinear) return std::max(1 - distance, 1e-20);  // The total is never zero.
  if (distance < 1) return (1.5 * distance - 2.5) * distance * distance + 1;
  return distance < 2 ? -0.5 * (distance - 1) * (distance - 2) * (distance - 2) : 0;
}

/// The filter weights of one axis. Every output pixel has the same number of taps, so that the loops are predictable.
struct Taps {
  explicit Taps(const AxisMapping& axis) : firsts(axis.count) {
    for (std::int64_t pixel = 0; pixel < axis.count; ++pixel) count = std::max(count, support_of(axis, pixel).size);
    weights.resize(axis.count * count);
    const std::int64_t last_first = axis.reach().end() - count;
    const double slope = 1 / std::max(axis.step, 1.0);
    for (std::int64_t pixel = 0; pixel < axis.count; ++pixel) {
      const Range support = support_of(axis, pixel);
      firsts[pixel] = std::min(support.begin, last_first);
      float* own = &weights[pixel * count + support.begin - firsts[pixel]];
      const double first_distance = static_cast<double>(support.begin) + 0.5 - centre_of(axis, pixel);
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

constexpr std::size_t lines_at_once = 4;

/// `mix_columns` for several lines, whose sums do not wait for each other. The strides are those from line to line.
void mix_columns_of_lines(const float* lines, std::int64_t in_stride, std::int64_t line_begin, const Taps& taps,
                          std::int64_t channels, float* out, std::int64_t out_stride) {
  const float* weights = taps.weights.data();
  for (const std::int64_t first : taps.firsts) {
    for (std::int64_t channel = 0; channel < channels; channel += 4) {
      const float* in = lines + (first - line_begin) * channels + channel;
      std::array<Quad, lines_at_once> sums{};
      for (std::int64_t tap = 0; tap < taps.count; ++tap, in += channels) {
#pragma GCC unroll 4
        for (std::size_t line = 0; line < lines_at_once; ++line) {
          Quad values;
          std::memcpy(&values, in + line * in_stride, sizeof values);
          sums[line] += weights[tap] * values;
        }
      }
#pragma GCC unroll 4
      for (std::size_t line = 0; line < lines_at_once; ++line)
        std::memcpy(out + line * out_stride + channel, &sums[line], sizeof(Quad));
    }
    weights += taps.count;
    out += channels;
  }
}

void widen(const std::uint8_t* values, std::int64_t count, float* __restrict out) {
  for (std::int64_t i = 0; i < count; ++i) out[i] = values[i];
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

AxisMapping AxisMapping::on_shrunk(int factor) const {
  const std::int64_t first = bounds.begin / factor;
  return {count, begin / factor, step / factor, {first, divide_up(bounds.end(), factor) - first}, filter};
}

Range AxisMapping::reach() const {
  const std::int64_t first = support_of(*this, 0).begin;
  return {first, support_of(*this, count - 1).end() - first};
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

void resample_as_pillow(const Picture<std::uint8_t>& source, const AxisMapping& rows, const AxisMapping& columns,
                        std::uint8_t* out) {
  const Taps down(rows);
  const Taps across(columns);
  const Box reach{rows.reach(), columns.reach()};
  const std::int64_t in_length = reach.columns.size * source.channels;
  const std::int64_t length = columns.count * source.channels;
  std::vector<float> lines(lines_at_once * (in_length + 3));
  std::vector<float> mixed(lines_at_once * (length + 3));
  std::vector<std::uint8_t> narrowed(reach.rows.size * length);
  cpu::vectorized(cpu::best_simd(), [&] {
    for (std::int64_t first = 0; first < reach.rows.size; first += lines_at_once) {
      const std::int64_t count = std::min<std::int64_t>(lines_at_once, reach.rows.size - first);
      for (std::int64_t line = 0; line < count; ++line)
        widen(source.at(reach.rows.begin + first + line, reach.columns.begin), in_length,
              &lines[line * (in_length + 3)]);
      mix_columns_of_lines(lines.data(), in_length + 3, reach.columns.begin, across, source.channels, mixed.data(),
                           length + 3);
      for (std::int64_t line = 0; line < count; ++line)
        store(&mixed[line * (length + 3)], length, &narrowed[(first + line) * length]);
    }
    for (std::int64_t row = 0; row < rows.count; ++row) {
      mix_rows(&narrowed[(down.firsts[row] - reach.rows.begin) * length], length, &down.weights[row * down.count],
               down.count, mixed.data(), length);
      store(mixed.data(), length, out + row * length);
    }
  });
}

template void resample(const Picture<std::uint8_t>&, const AxisMapping&, const AxisMapping&, std::uint8_t*);
template void resample(const Picture<float>&, const AxisMapping&, const AxisMapping&, float*);

}  // namespace ringfuse::image
