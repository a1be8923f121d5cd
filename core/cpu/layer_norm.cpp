#include <algorithm>

#include <ringfuse/core/cpu/executors.hpp>
#include <ringfuse/core/cpu/rows.hpp>

namespace ringfuse::cpu {

void execute(const Team& team, const kernels::LayerNorm& given) {
  team.parallel_for(given.rows, given.columns, [&](Range part) {
    const kernels::LayerNorm norm = given;  // A copy, which the stores below cannot alias.
    const std::int64_t columns = norm.columns;
    Floats buffer(columns);
    Floats normal(columns);
    Floats zeros(norm.bias != nullptr ? 0 : columns);
    const float* bias = norm.bias != nullptr ? norm.bias : zeros.data();
    for (std::int64_t row = part.begin; row < part.end(); ++row) {
      const float* in = read_floats(team.simd, norm.in + row * columns, buffer.data(), columns);
      if (norm.addend) {
        const float* addend = read_floats(team.simd, norm.addend + row * columns, normal.data(), columns);
        float* sum = place_for(norm.sum + row * columns, buffer.data());
#pragma omp simd
        for (std::int64_t i = 0; i < columns; ++i) sum[i] = in[i] + addend[i];
        write_floats(team.simd, sum, norm.sum + row * columns, columns);
        in = read_floats(team.simd, norm.sum + row * columns, buffer.data(), columns);  // Reads the rounded sum back.
      }
      const float mean =
          norm.is_rms ? 0 : sum_over(columns, [=](auto i) { return in[i]; }) / static_cast<float>(columns);
      const float scale =
          norm.inverse_deviation(sum_over(columns, [=](auto i) { return (in[i] - mean) * (in[i] - mean); }));
      norm.means[row] = mean;
      norm.inverse_deviations[row] = scale;
      if (norm.normal) {
        float* values = normal.data();
#pragma omp simd
        for (std::int64_t i = 0; i < columns; ++i) values[i] = (in[i] - mean) * scale;
        narrow(team.simd, values, norm.normal + row * columns, columns);
      }
      float* out = place_for(norm.out + row * columns, buffer.data());
#pragma omp simd
      for (std::int64_t i = 0; i < columns; ++i)
        out[i] = kernels::normalize(in[i], mean, scale * norm.weight[i], bias[i]);
      write_floats(team.simd, out, norm.out + row * columns, columns);
    }
  });
}

/// The parameters' gradients are summed by bands of rows, on the way, and then over the bands.
void execute(const Team& team, const kernels::LayerNormGradient& gradient) {
  constexpr std::int64_t band_rows = 128;
  const std::int64_t columns = gradient.forward.columns;
  const std::int64_t bands = divide_up(gradient.forward.rows, band_rows);
  Floats grad_weight(bands * columns);
  Floats grad_bias(bands * columns);
  team.parallel_for(bands, band_rows * columns, [&](Range part) {
    const kernels::LayerNorm norm = gradient.forward;
    Floats buffers(3 * columns);
    float* addends = buffers.data() + 2 * columns;
    for (std::int64_t row = part.begin * band_rows; row < std::min(part.end() * band_rows, norm.rows); ++row) {
      const std::int64_t at = row * columns;
      const float* in = read_floats(team.simd, gradient.source() + at, buffers.data(), columns);
      const float* upstream = read_floats(team.simd, gradient.upstream + at, buffers.data() + columns, columns);
      const float* addend = gradient.addend ? read_floats(team.simd, gradient.addend + at, addends, columns) : addends;
      const float centre = gradient.centre(row);
      const float scale = gradient.scale(row);
      const float inverse_deviation = norm.inverse_deviations[row];
      const auto normal = [=](std::int64_t i) { return (in[i] - centre) * scale; };
      const auto weighted = [=](std::int64_t i) { return upstream[i] * norm.weight[i]; };
      const float mean = norm.is_rms ? 0 : sum_over(columns, weighted) / static_cast<float>(columns);
      const float slope =
          sum_over(columns, [=](auto i) { return weighted(i) * normal(i); }) / static_cast<float>(columns);

      float* weight_sums = grad_weight.data() + row / band_rows * columns;
      float* bias_sums = grad_bias.data() + row / band_rows * columns;
      float* out = place_for(gradient.in_gradient + at, buffers.data());
#pragma omp simd
      for (std::int64_t i = 0; i < columns; ++i) {
        weight_sums[i] += upstream[i] * normal(i);
        bias_sums[i] += upstream[i];
        out[i] =
            kernels::LayerNormGradient::formula(weighted(i), normal(i), mean, slope, inverse_deviation) + addend[i];
      }
      write_floats(team.simd, out, gradient.in_gradient + at, columns);
      if (gradient.rounded_in_gradient) narrow(team.simd, out, gradient.rounded_in_gradient + at, columns);
    }
  });
  execute(team, kernels::ColumnSum{{grad_weight.data()}, {gradient.weight_gradient}, bands, columns});
  if (gradient.bias_gradient != nullptr)
    execute(team, kernels::ColumnSum{{grad_bias.data()}, {gradient.bias_gradient}, bands, columns});
}

}  // namespace ringfuse::cpu
