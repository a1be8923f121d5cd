#include <functional>
#include <type_traits>
#include <vector>

#include <ringfuse/core/cpu/column_tiling.hpp>

// One sample goes through both passes before the next starts, so that the second pass finds a small one in cache.

namespace ringfuse::cpu {
namespace {

using kernels::GroupNorm;
using kernels::GroupNormGradient;

/// The threads share out the samples if there are enough, and else the bands of each sample. The bits are the same.
void for_each_sample(const Team& team, const GroupNorm& norm,
                     const std::function<void(const Team&, std::int64_t)>& work) {
  if (norm.size() == 0) return;
  const bool shares_samples = norm.samples % team.threads == 0 || norm.samples >= 4 * std::int64_t{team.threads};
  const Team alone{1, team.simd};
  (shares_samples ? team : alone).parallel_for(norm.samples, norm.pixels * norm.channels, [&](Range samples) {
    for (std::int64_t sample = samples.begin; sample < samples.end(); ++sample)
      work(shares_samples ? alone : team, sample);
  });
}

/// Calls `kernel.finalize` for each channel of a sample, with its group's totals of `sums` [2, channels].
void finalize_groups(const auto& kernel, const GroupNorm& norm, std::int64_t sample, const double* sums) {
  for_each_piece({0, norm.channels}, norm.group_size, [&](Range group) {
    double first = 0;
    double second = 0;
    for (std::int64_t c = group.begin; c < group.end(); ++c) {
      first += sums[c];
      second += sums[norm.channels + c];
    }
    for (std::int64_t c = group.begin; c < group.end(); ++c) kernel.finalize(sample * norm.channels + c, first, second);
  });
}

/// Calls `loop` with the activation as a constant, so that the loop has no branch.
template <class Loop>
void with_activation(GroupNorm::Activation activation, const Loop& loop) {
  using enum GroupNorm::Activation;
  if (activation == silu) return loop(std::integral_constant<GroupNorm::Activation, silu>());
  if (activation == relu) return loop(std::integral_constant<GroupNorm::Activation, relu>());
  loop(std::integral_constant<GroupNorm::Activation, none>());
}

/// A sample's statistics and the parameters, repeated along a tile.
struct GroupTiles {
  [[gnu::noinline]] GroupTiles(const ColumnTiling& tiling, const GroupNorm& norm, std::int64_t sample, Range stripe)
      : means(tiling.repeat(norm.means + sample * norm.channels, stripe)),
        inverse_deviations(tiling.repeat(norm.inverse_deviations + sample * norm.channels, stripe)),
        weights(norm.weight != nullptr ? tiling.repeat(norm.weight, stripe) : Tile{}),
        biases(norm.bias != nullptr ? tiling.repeat(norm.bias, stripe) : Tile{}) {
    if (norm.weight == nullptr) weights.fill(1);
  }

  float normal(float x, std::int64_t i) const { return (x - means[i]) * inverse_deviations[i]; }
  float affine(float x, std::int64_t i) const { return normal(x, i) * weights[i] + biases[i]; }

  Tile means;
  Tile inverse_deviations;
  Tile weights;
  Tile biases;
};

void normalize_sample(const Team& team, const GroupNorm& norm, std::int64_t sample) {
  const std::int64_t start = sample * norm.pixels * norm.channels;
  std::vector<double> sums(2 * norm.channels + 1);
  execute(team, kernels::ColumnMoments{norm.pixels, norm.channels, norm.in + start, sums.data()});
  finalize_groups(norm, norm, sample, sums.data());

  const ColumnTiling tiling(norm.pixels, norm.channels);
  tiling.parallel_for(team, [&](std::int64_t band, Range stripe) {
    const GroupTiles tiles(tiling, norm, sample, stripe);
    Tile buffer;
    tiling.for_each_tile(band, stripe, [&](std::int64_t offset, std::int64_t count) {
      const float* in = read_floats(team.simd, norm.in + (start + offset), buffer.data(), count);
      float* out = place_for(norm.out + (start + offset), buffer.data());
      with_activation(norm.activation, [&](auto activation) {
#pragma omp simd
        for (std::int64_t i = 0; i < count; ++i) out[i] = GroupNorm::activate(activation, tiles.affine(in[i], i));
      });
      write_floats(team.simd, out, norm.out + (start + offset), count);
    });
  });
}

/// Calls `work(offset, count, tiles, normal, before)` on each tile of a job. `before` is the gradient before the
/// activation.
template <class Work>
void for_each_gradient_tile(Simd simd, const GroupNormGradient& gradient, std::int64_t sample,
                            const ColumnTiling& tiling, std::int64_t band, Range stripe, const Work& work) {
  const GroupNorm& norm = gradient.forward;
  const GroupTiles tiles(tiling, norm, sample, stripe);
  Tile normal;
  Tile before;
  tiling.for_each_tile(band, stripe, [&](std::int64_t offset, std::int64_t count) {
    offset += sample * norm.pixels * norm.channels;
    const float* in = read_floats(simd, norm.in + offset, normal.data(), count);
    const float* upstream = read_floats(simd, gradient.upstream + offset, before.data(), count);
    with_activation(norm.activation, [&](auto activation) {
#pragma omp simd
      for (std::int64_t i = 0; i < count; ++i) {
        const float x = in[i];
        before[i] = GroupNorm::gradient_before(activation, upstream[i], tiles.affine(x, i));
        normal[i] = tiles.normal(x, i);
      }
    });
    work(offset, count, tiles, normal, before);
  });
}

/// `sums` [2, channels] receives the sample's terms of the bias's gradient and of the weight's.
void sum_sample_gradient(const Team& team, const GroupNormGradient& gradient, std::int64_t sample, double* sums) {
  const GroupNorm& norm = gradient.forward;
  const ColumnTiling tiling(norm.pixels, norm.channels);
  ColumnSumPairs bands(tiling, norm.channels);
  tiling.parallel_for(team, [&](std::int64_t band, Range stripe) {
    Tile totals{};
    Tile moments{};
    const auto add = [&](std::int64_t /*offset*/, std::int64_t count, const GroupTiles& /*tiles*/, const Tile& normal,
                         const Tile& before) {
#pragma omp simd
      for (std::int64_t i = 0; i < count; ++i) {
        totals[i] += before[i];
        moments[i] += before[i] * normal[i];
      }
    };
    for_each_gradient_tile(team.simd, gradient, sample, tiling, band, stripe, add);
    bands.set(band, stripe, totals, moments);
  });
  std::vector<double> weighted = bands.totals();
  std::ranges::copy(weighted, sums);
  for (int which = 0; which < 2; ++which) {
    for (std::int64_t c = 0; c < norm.channels; ++c) weighted[which * norm.channels + c] *= norm.weight_of(c);
  }
  finalize_groups(gradient, norm, sample, weighted.data());
}

void write_sample_gradient(const Team& team, const GroupNormGradient& gradient, std::int64_t sample) {
  const GroupNorm& norm = gradient.forward;
  const ColumnTiling tiling(norm.pixels, norm.channels);
  tiling.parallel_for(team, [&](std::int64_t band, Range stripe) {
    const Tile offsets = tiling.repeat(gradient.offsets + sample * norm.channels, stripe);
    const Tile slopes = tiling.repeat(gradient.slopes + sample * norm.channels, stripe);
    const auto write = [&](std::int64_t offset, std::int64_t count, const GroupTiles& tiles, const Tile& normal,
                           Tile& before) {
      float* out = place_for(gradient.in_gradient + offset, before.data());
#pragma omp simd
      for (std::int64_t i = 0; i < count; ++i) {
        out[i] = kernels::LayerNormGradient::formula(before[i] * tiles.weights[i], normal[i], offsets[i], slopes[i],
                                                     tiles.inverse_deviations[i]);
      }
      write_floats(team.simd, out, gradient.in_gradient + offset, count);
    };
    for_each_gradient_tile(team.simd, gradient, sample, tiling, band, stripe, write);
  });
}

}  // namespace

void execute(const Team& team, const GroupNorm& norm) {
  for_each_sample(team, norm, [&](const Team& own, std::int64_t sample) { normalize_sample(own, norm, sample); });
}

void execute(const Team& team, const GroupNormGradient& gradient) {
  const GroupNorm& norm = gradient.forward;
  std::vector<double> sums(norm.samples * 2 * norm.channels);
  for_each_sample(team, norm, [&](const Team& own, std::int64_t sample) {
    sum_sample_gradient(own, gradient, sample, &sums[sample * 2 * norm.channels]);
    write_sample_gradient(own, gradient, sample);
  });
  for (std::int64_t c = 0; c < norm.channels; ++c) {
    double grad_bias = 0;
    double grad_weight = 0;
    for (std::int64_t sample = 0; sample < norm.samples; ++sample) {
      grad_bias += sums[2 * sample * norm.channels + c];
      grad_weight += sums[(2 * sample + 1) * norm.channels + c];
    }
    gradient.bias_gradient[c] = static_cast<float>(grad_bias);
    gradient.weight_gradient[c] = static_cast<float>(grad_weight);
  }
}

}  // namespace ringfuse::cpu
