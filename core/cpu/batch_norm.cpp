#include <algorithm>
#include <optional>
#include <vector>

#include <ringfuse/core/cpu/column_tiling.hpp>
#include <ringfuse/core/cpu/executors.hpp>

namespace ringfuse::cpu {
namespace {

using kernels::BatchNorm;

struct RepeatedStats {
  RepeatedStats(const ColumnTiling& tiling, const kernels::ChannelStats& stats, Range stripe)
      : means(tiling.repeat(stats.means, stripe)),
        scales(tiling.repeat(stats.scales, stripe)),
        biases(tiling.repeat(stats.biases, stripe)) {}

  float normalize(float x, std::int64_t i) const { return kernels::normalize(x, means[i], scales[i], biases[i]); }

  Tile means;
  Tile scales;
  Tile biases;
};

}  // namespace

void execute(const Team& team, const kernels::ColumnMoments& moments) {
  const ColumnTiling tiling(moments.rows, moments.columns);
  ColumnSumPairs bands(tiling, moments.columns);
  std::vector<float> first_row(moments.columns);
  if (moments.rows > 0) widen(team.simd, moments.in, first_row.data(), moments.columns);
  tiling.parallel_for(team, [&](std::int64_t band, Range stripe) {
    const Tile firsts = tiling.repeat(first_row.data(), stripe);
    Tile buffer;
    Tile sums{};
    Tile squares{};
    tiling.for_each_tile(band, stripe, [&](std::int64_t offset, std::int64_t count) {
      const float* in = read_floats(team.simd, moments.in + offset, buffer.data(), count);
#pragma omp simd
      for (std::int64_t i = 0; i < count; ++i) {
        const float gap = in[i] - firsts[i];
        sums[i] += gap;
        squares[i] += gap * gap;
      }
    });
    bands.set(band, stripe, sums, squares);
  });
  const std::vector<double> totals = bands.totals();
  for (std::int64_t c = 0; c < moments.columns; ++c)
    moments.finalize(c, first_row[c], totals[c], totals[moments.columns + c]);
}

void execute(const Team& team, const BatchNorm& norm) {
  const ColumnTiling tiling(norm.rows, norm.columns);
  tiling.parallel_for(team, [&](std::int64_t band, Range stripe) {
    const RepeatedStats stats(tiling, norm.stats, stripe);
    std::optional<RepeatedStats> of_residual;
    if (norm.residual_stats.means != nullptr) of_residual.emplace(tiling, norm.residual_stats, stripe);
    const float floor = norm.relu ? 0.0F : -INFINITY;
    Tile buffer;
    Tile addends{};
    tiling.for_each_tile(band, stripe, [&](std::int64_t offset, std::int64_t count) {
      const float* in = read_floats(team.simd, norm.in + offset, buffer.data(), count);
      const float* residual =
          norm.residual ? read_floats(team.simd, norm.residual + offset, addends.data(), count) : addends.data();
      if (of_residual) {
        const RepeatedStats& theirs = *of_residual;
#pragma omp simd
        for (std::int64_t i = 0; i < count; ++i) addends[i] = theirs.normalize(residual[i], i);
        residual = addends.data();
      }
      float* out = place_for(norm.out + offset, buffer.data());
#pragma omp simd
      for (std::int64_t i = 0; i < count; ++i) {
        const float value = stats.normalize(in[i], i) + residual[i];
        out[i] = value < floor ? floor : value;
      }
      write_floats(team.simd, out, norm.out + offset, count);
    });
  });
}

void execute(const Team& team, const kernels::BatchNormSums& sums) {
  const BatchNorm& norm = sums.forward;
  const ColumnTiling tiling(norm.rows, norm.columns);
  ColumnSumPairs bands(tiling, norm.columns);
  tiling.parallel_for(team, [&](std::int64_t band, Range stripe) {
    const RepeatedStats stats(tiling, norm.stats, stripe);
    std::array<Tile, 4> buffers;
    Tile totals{};
    Tile moments{};
    tiling.for_each_tile(band, stripe, [&](std::int64_t offset, std::int64_t count) {
      const float* in = read_floats(team.simd, norm.in + offset, buffers[0].data(), count);
      const float* upstream = read_floats(team.simd, sums.upstream + offset, buffers[1].data(), count);
      const auto add = [&](const auto& gradient_at) {
#pragma omp simd
        for (std::int64_t i = 0; i < count; ++i) {
          const float gradient = gradient_at(i);
          totals[i] += gradient;
          moments[i] += gradient * (in[i] - stats.means[i]);
        }
      };
      if (!norm.relu) return add([&](auto i) { return upstream[i]; });
      if (!sums.masked)
        return add([&](auto i) { return kernels::ReluGradient()(upstream[i], stats.normalize(in[i], i)); });
      const float* out = read_floats(team.simd, norm.out + offset, buffers[2].data(), count);
      float* masked = place_for(sums.masked + offset, buffers[2].data());
      if (sums.second_upstream) {
        const float* second = read_floats(team.simd, sums.second_upstream + offset, buffers[3].data(), count);
        add([&](auto i) { return masked[i] = kernels::ReluGradient()(upstream[i] + second[i], out[i]); });
      } else {
        add([&](auto i) { return masked[i] = kernels::ReluGradient()(upstream[i], out[i]); });
      }
      write_floats(team.simd, masked, sums.masked + offset, count);
    });
    bands.set(band, stripe, totals, moments);
  });
  const std::vector<double> totals = bands.totals();
  for (std::int64_t c = 0; c < norm.columns; ++c) sums.finalize(c, totals[c], totals[norm.columns + c]);
}

void execute(const Team& team, const kernels::BatchNormGradient& gradient) {
  const BatchNorm& norm = gradient.forward;
  const ColumnTiling tiling(norm.rows, norm.columns);
  tiling.parallel_for(team, [&](std::int64_t band, Range stripe) {
    const RepeatedStats stats(tiling, norm.stats, stripe);
    const Tile offsets = tiling.repeat(gradient.offsets, stripe);
    const Tile slopes = tiling.repeat(gradient.slopes, stripe);
    std::array<Tile, 2> buffers;
    tiling.for_each_tile(band, stripe, [&](std::int64_t offset, std::int64_t count) {
      const float* in = read_floats(team.simd, norm.in + offset, buffers[0].data(), count);
      const float* upstream = read_floats(team.simd, gradient.upstream + offset, buffers[1].data(), count);
      float* out = place_for(gradient.in_gradient + offset, buffers[1].data());
      const auto write = [&](const auto& gradient_at) {
#pragma omp simd
        for (std::int64_t i = 0; i < count; ++i) {
          out[i] = kernels::BatchNormGradient::formula(gradient_at(i), in[i] - stats.means[i], offsets[i], slopes[i],
                                                       stats.scales[i]);
        }
      };
      if (norm.relu) {
        write([&](auto i) { return kernels::ReluGradient()(upstream[i], stats.normalize(in[i], i)); });
      } else {
        write([&](auto i) { return upstream[i]; });
      }
      write_floats(team.simd, out, gradient.in_gradient + offset, count);
    });
  });
}

}  // namespace ringfuse::cpu
