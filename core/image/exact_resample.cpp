#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>

#include <ringfuse/core/image/exact_resample.hpp>
#include <ringfuse/core/simd.hpp>

namespace ringfuse::image {
namespace {

using IntQuad = std::int32_t __attribute__((vector_size(16)));

constexpr int fraction_bits = 22;
constexpr std::int64_t lines_at_once = 4;  ///< Their sums do not wait for each other.
constexpr std::int64_t line_slack = 3;     ///< A pixel is read and written as four channels.

/// The filter weights of one axis, in fixed point.
struct FixedTaps {
  explicit FixedTaps(const AxisMapping& axis) {
    const double slope = 1 / std::max(axis.step, 1.0);
    std::vector<double> exact;
    for (std::int64_t pixel = 0; pixel < axis.count; ++pixel) {
      const Range support = supports.emplace_back(axis.support_of(pixel));
      const double centre = axis.centre_of(pixel);
      double total = 0;
      exact.clear();
      for (std::int64_t tap = support.begin; tap < support.end(); ++tap)
        total +=
            exact.emplace_back(filter_weight(axis.filter, std::abs(static_cast<double>(tap) + 0.5 - centre) * slope));
      for (const double weight : exact)
        weights.push_back(
            static_cast<std::int32_t>(weight / total * (1 << fraction_bits) + std::copysign(0.5, weight)));
    }
  }

  std::vector<Range> supports;
  std::vector<std::int32_t> weights;  ///< Those of each support in turn.
};

void widen_line(const std::uint8_t* values, std::int64_t count, std::int32_t* __restrict out) {
  for (std::int64_t i = 0; i < count; ++i) out[i] = values[i];
}

void add_weighted_line(const std::uint8_t* values, std::int64_t count, std::int32_t weight,
                       std::int32_t* __restrict sums) {
  for (std::int64_t i = 0; i < count; ++i) sums[i] += weight * values[i];
}

void round_line(const std::int32_t* sums, std::int64_t count, std::uint8_t* __restrict out) {
  for (std::int64_t i = 0; i < count; ++i)
    out[i] = static_cast<std::uint8_t>(std::clamp((sums[i] + (1 << (fraction_bits - 1))) >> fraction_bits, 0, 255));
}

/// Resamples `lines_at_once` lines, which start at the column `first_column`. The strides are those from line to line.
void mix_along_lines(const std::int32_t* lines, std::int64_t in_stride, std::int64_t first_column,
                     const FixedTaps& taps, std::int64_t channels, std::int32_t* out, std::int64_t out_stride) {
  const std::int32_t* weights = taps.weights.data();
  for (const Range support : taps.supports) {
    for (std::int64_t channel = 0; channel < channels; channel += 4) {
      const std::int32_t* in = lines + (support.begin - first_column) * channels + channel;
      std::array<IntQuad, lines_at_once> sums{};
      for (std::int64_t tap = 0; tap < support.size; ++tap, in += channels) {
#pragma GCC unroll 4
        for (std::int64_t line = 0; line < lines_at_once; ++line) {
          IntQuad values;
          std::memcpy(&values, in + line * in_stride, sizeof values);
          sums[line] += weights[tap] * values;
        }
      }
#pragma GCC unroll 4
      for (std::int64_t line = 0; line < lines_at_once; ++line)
        std::memcpy(out + line * out_stride + channel, &sums[line], sizeof(IntQuad));
    }
    weights += support.size;
    out += channels;
  }
}

}  // namespace

void resample_exactly(const Picture<std::uint8_t>& source, const AxisMapping& rows, const AxisMapping& columns,
                      std::uint8_t* out) {
  const FixedTaps down(rows);
  const FixedTaps across(columns);
  const Box reach{rows.reach(), columns.reach()};
  const std::int64_t in_length = reach.columns.size * source.channels;
  const std::int64_t length = columns.count * source.channels;
  const std::int64_t in_stride = in_length + line_slack;
  const std::int64_t stride = length + line_slack;
  std::vector<std::int32_t> lines(lines_at_once * in_stride);
  std::vector<std::int32_t> sums(lines_at_once * stride);
  std::vector<std::uint8_t> narrowed(reach.rows.size * length);
  cpu::vectorized(cpu::best_simd(), [&] {
    for (std::int64_t first = 0; first < reach.rows.size; first += lines_at_once) {
      const std::int64_t count = std::min(lines_at_once, reach.rows.size - first);
      for (std::int64_t line = 0; line < count; ++line)
        widen_line(source.at(reach.rows.begin + first + line, reach.columns.begin), in_length,
                   &lines[line * in_stride]);
      mix_along_lines(lines.data(), in_stride, reach.columns.begin, across, source.channels, sums.data(), stride);
      for (std::int64_t line = 0; line < count; ++line)
        round_line(&sums[line * stride], length, &narrowed[(first + line) * length]);
    }
    const std::int32_t* weight = down.weights.data();
    for (const Range support : down.supports) {
      std::fill_n(sums.begin(), length, 0);
      for (std::int64_t row = support.begin; row < support.end(); ++row)
        add_weighted_line(&narrowed[(row - reach.rows.begin) * length], length, *weight++, sums.data());
      round_line(sums.data(), length, out);
      out += length;
    }
  });
}

}  // namespace ringfuse::image
