#include <ringfuse/core/cuda/columns.cuh>
#include <ringfuse/core/cuda/normalized.cuh>

namespace ringfuse::cuda {
namespace {

using kernels::BatchNorm;
using kernels::ReluGradient;

template <int Width>
__device__ void apply_relu_mask(Group<Width>& gradient, const Group<Width>& out) {
  for (int lane = 0; lane < Width; ++lane) gradient[lane] = ReluGradient()(gradient[lane], out[lane]);
}

template <int Width>
__device__ Group<Width> load_relu_bits(const std::uint8_t* bits, std::int64_t index) {
  const unsigned byte = bits[index / 8] >> (index % 8);
  Group<Width> group;
  for (int lane = 0; lane < Width; ++lane) group[lane] = (byte >> lane & 1U) != 0 ? 1.0F : 0.0F;
  return group;
}

struct MomentTerms {
  kernels::ColumnMoments moments;

  template <int Width>
  __device__ void add(std::int64_t row, std::int64_t column, Group<Width>& sums, Group<Width>& squares) const {
    const Group<Width> firsts = load<Width>(moments.in, column);
    const Group<Width> x = load<Width>(moments.in, row * moments.columns + column);
    for (int lane = 0; lane < Width; ++lane) {
      const float gap = x[lane] - firsts[lane];
      sums[lane] += gap;
      squares[lane] += gap * gap;
    }
  }

  __device__ void finalize(std::int64_t column, double sum, double squares) const {
    moments.finalize(column, moments.rows > 0 ? load<1>(moments.in, column)[0] : 0, sum, squares);
  }
};

struct GradientTerms {
  kernels::BatchNormSums sums;

  template <int Width>
  __device__ void add(std::int64_t row, std::int64_t column, Group<Width>& totals, Group<Width>& moments) const {
    const BatchNorm& norm = sums.forward;
    const std::int64_t index = row * norm.columns + column;
    const Group<Width> x = load<Width>(norm.in, index);
    const Group<Width> means = load<Width>(norm.stats.means, column);
    Group<Width> gradient = load<Width>(sums.upstream, index);
    if (sums.masked.data != nullptr) {
      gradient += load_or_zeros<Width>(sums.second_upstream, index);
      apply_relu_mask(gradient, norm.relu_bits != nullptr ? load_relu_bits<Width>(norm.relu_bits, index)
                                                          : load<Width>(norm.out, index));
      store(sums.masked, index, gradient);
    } else if (norm.relu) {
      apply_relu_mask(gradient, normalized(norm.stats, x, column));
    }
    for (int lane = 0; lane < Width; ++lane) {
      totals[lane] += gradient[lane];
      moments[lane] += gradient[lane] * (x[lane] - means[lane]);
    }
  }

  __device__ void finalize(std::int64_t column, double sum, double moment) const { sums.finalize(column, sum, moment); }
};

template <int Width>
__global__ void batch_norm_kernel(BatchNorm norm) {
  for (std::int64_t index = thread_in_grid() * Width; index < norm.rows * norm.columns;
       index += threads_in_grid() * Width) {
    const std::int64_t column = index % norm.columns;
    Group<Width> y = normalized(norm.stats, load<Width>(norm.in, index), column);
    const Group<Width> residual = load_or_zeros<Width>(norm.residual, index);
    y += norm.residual_stats.means != nullptr ? normalized(norm.residual_stats, residual, column) : residual;
    unsigned bits = 0;
    for (int lane = 0; lane < Width; ++lane) {
      bits |= (y[lane] <= 0 ? 0U : 1U) << lane;
      if (norm.relu) y[lane] = kernels::Relu()(y[lane]);
    }
    if (Width == 8 && norm.relu_bits != nullptr) norm.relu_bits[index / 8] = static_cast<std::uint8_t>(bits);
    store(norm.out, index, y);
  }
}

template <int Width>
__global__ void batch_norm_gradient_kernel(kernels::BatchNormGradient gradient) {
  const BatchNorm& norm = gradient.forward;
  for (std::int64_t index = thread_in_grid() * Width; index < norm.rows * norm.columns;
       index += threads_in_grid() * Width) {
    const std::int64_t column = index % norm.columns;
    const Group<Width> x = load<Width>(norm.in, index);
    const Group<Width> means = load<Width>(norm.stats.means, column);
    const Group<Width> scales = load<Width>(norm.stats.scales, column);
    const Group<Width> offsets = load<Width>(gradient.offsets, column);
    const Group<Width> slopes = load<Width>(gradient.slopes, column);
    Group<Width> group = load<Width>(gradient.upstream, index);
    if (norm.relu) apply_relu_mask(group, normalized(norm.stats, x, column));
    for (int lane = 0; lane < Width; ++lane) {
      group[lane] = kernels::BatchNormGradient::formula(group[lane], x[lane] - means[lane], offsets[lane], slopes[lane],
                                                        scales[lane]);
    }
    store(gradient.in_gradient, index, group);
  }
}

}  // namespace

void execute(const Queue& queue, const kernels::ColumnMoments& moments) {
  sum_column_pairs(queue, MomentTerms{moments}, moments.rows, moments.columns, {moments.in.data});
}

void execute(const Queue& queue, const BatchNorm& norm) {
  const kernels::ChannelStats& stats = norm.stats;
  with_widest_group(norm.columns,
                    {norm.in.data, norm.residual.data, norm.out.data, stats.means, stats.scales, stats.biases,
                     norm.residual_stats.means, norm.residual_stats.biases},
                    [&](auto width) {
                      launch_threads(queue, norm.rows * norm.columns / width, batch_norm_kernel<decltype(width)::value>,
                                     norm);
                    });
}

void execute(const Queue& queue, const kernels::BatchNormSums& sums) {
  const BatchNorm& norm = sums.forward;
  sum_column_pairs(queue, GradientTerms{sums}, norm.rows, norm.columns,
                   {norm.in.data, norm.out.data, sums.upstream.data, sums.second_upstream.data, sums.masked.data,
                    norm.stats.means, norm.stats.scales, norm.stats.biases});
}

void execute(const Queue& queue, const kernels::BatchNormGradient& gradient) {
  const BatchNorm& norm = gradient.forward;
  with_widest_group(norm.columns,
                    {norm.in.data, gradient.upstream.data, gradient.in_gradient.data, gradient.offsets, gradient.slopes,
                     norm.stats.means, norm.stats.scales, norm.stats.biases},
                    [&](auto width) {
                      launch_threads(queue, norm.rows * norm.columns / width,
                                     batch_norm_gradient_kernel<decltype(width)::value>, gradient);
                    });
}

}  // namespace ringfuse::cuda
