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

struct MomentTerms {
  kernels::ColumnMoments moments;

  template <int Width>
  __device__ void add(const ThreadRows& rows, std::int64_t column, Group<Width>& sums, Group<Width>& squares) const {
    if (rows.first >= rows.end) return;
    const Group<Width> firsts = load<Width>(moments.in, column);
    rows.for_each<8>([&](std::int64_t row,
                         bool is_real) { return fetch<Width>(moments.in, row * moments.columns + column, is_real); },
                     [&](const Fetched<Width>& fetched, std::int64_t /*row*/) {
                       const Group<Width> x = fetched.as(moments.in.type);
                       for (int lane = 0; lane < Width; ++lane) {
                         const float gap = x[lane] - firsts[lane];
                         sums[lane] += gap;
                         squares[lane] += gap * gap;
                       }
                     });
  }

  __device__ void finalize(std::int64_t column, double sum, double squares) const {
    moments.finalize(column, moments.rows > 0 ? load<1>(moments.in, column)[0] : 0, sum, squares);
  }
};

struct GradientTerms {
  kernels::BatchNormSums sums;

  template <int Width>
  struct Row {
    Fetched<Width> x;
    Fetched<Width> upstream;
    Fetched<Width> second_upstream;
    unsigned relu_bits;
  };

  template <int Width>
  __device__ void add(const ThreadRows& rows, std::int64_t column, Group<Width>& totals, Group<Width>& moments) const {
    const Group<Width> means = load<Width>(sums.forward.stats.means, column);
    const auto add_row = [&](const Group<Width>& gradient, const Group<Width>& x) {
      for (int lane = 0; lane < Width; ++lane) {
        totals[lane] += gradient[lane];
        moments[lane] += gradient[lane] * (x[lane] - means[lane]);
      }
    };
    if (sums.masked.data != nullptr) return for_masked_rows<Width>(rows, column, add_row);
    for_plain_rows<Width>(rows, column, add_row);
  }

  template <int Width, class Add>
  __device__ void for_plain_rows(const ThreadRows& rows, std::int64_t column, const Add& add_row) const {
    const BatchNorm& norm = sums.forward;
    const ChannelGroup<Width> channels(norm.stats, column);
    rows.for_each<3>(
        [&](std::int64_t row, bool is_real) {
          const std::int64_t index = row * norm.columns + column;
          return Row<Width>{fetch<Width>(norm.in, index, is_real), fetch<Width>(sums.upstream, index, is_real), {}, 0};
        },
        [&](const Row<Width>& fetched, std::int64_t /*row*/) {
          const Group<Width> x = fetched.x.as(norm.in.type);
          Group<Width> gradient = fetched.upstream.as(sums.upstream.type);
          if (norm.relu) apply_relu_mask(gradient, channels.normalized(x));
          add_row(gradient, x);
        });
  }

  /// After a residual's ReLU. It also writes the gradient that the mask lets through.
  template <int Width, class Add>
  __device__ void for_masked_rows(const ThreadRows& rows, std::int64_t column, const Add& add_row) const {
    const BatchNorm& norm = sums.forward;
    rows.for_each<3>(
        [&](std::int64_t row, bool is_real) {
          const std::int64_t index = row * norm.columns + column;
          return Row<Width>{fetch<Width>(norm.in, index, is_real), fetch<Width>(sums.upstream, index, is_real),
                            fetch<Width>(sums.second_upstream, index, is_real),
                            is_real && norm.relu_bits != nullptr ? norm.relu_bits[index / 8] : 0U};
        },
        [&](const Row<Width>& fetched, std::int64_t row) {
          const std::int64_t index = row * norm.columns + column;
          Group<Width> gradient = fetched.upstream.as(sums.upstream.type);
          gradient += fetched.second_upstream.as(sums.second_upstream.type);
          Group<Width> out;
          for (int lane = 0; lane < Width; ++lane)
            out[lane] = (fetched.relu_bits >> (index % 8 + lane) & 1U) != 0 ? 1.0F : 0.0F;
          apply_relu_mask(gradient, norm.relu_bits != nullptr ? out : load<Width>(norm.out, index));
          store(sums.masked, index, gradient);
          add_row(gradient, fetched.x.as(norm.in.type));
        });
  }

  __device__ void finalize(std::int64_t column, double sum, double moment) const { sums.finalize(column, sum, moment); }
};

template <int Width>
__global__ void batch_norm_kernel(BatchNorm norm) {
  for (std::int64_t index = thread_in_grid() * Width; index < norm.rows * norm.columns;
       index += threads_in_grid() * Width) {
    const std::int64_t column = index % norm.columns;
    const Fetched<Width> in = fetch<Width>(norm.in, index);
    const Fetched<Width> addend = fetch<Width>(norm.residual, index);
    Group<Width> y = normalized(norm.stats, in.as(norm.in.type), column);
    const Group<Width> residual = addend.as(norm.residual.type);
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
