#include <ringfuse/core/cuda/columns.cuh>

// One block per row. It reads the row more than once; the later reads come from cache.

namespace ringfuse::cuda {
namespace {

using kernels::LayerNorm;
using kernels::LayerNormGradient;

template <int Width>
__device__ Group<Width> normal_of(Group<Width> x, float centre, float scale) {
  for (int lane = 0; lane < Width; ++lane) x[lane] = (x[lane] - centre) * scale;
  return x;
}

template <int Width>
__global__ void layer_norm_kernel(LayerNorm norm) {
  for (std::int64_t row = blockIdx.x; row < norm.rows; row += gridDim.x) {
    const std::int64_t start = row * norm.columns;
    if (norm.addend.data != nullptr) {
      for_thread_columns<Width>(norm.columns, [&](std::int64_t column) {
        const Fetched<Width> addend = fetch<Width>(norm.addend, start + column);
        Group<Width> both = fetch<Width>(norm.in, start + column).as(norm.in.type);
        both += addend.as(norm.addend.type);
        store(norm.sum, start + column, both);
      });
    }
    // A thread reads only the sums that it wrote itself.
    const Operand in = norm.addend.data != nullptr ? norm.sum : norm.in;
    float mean = 0;
    if (!norm.is_rms) {
      for_thread_values<Width>(in, start, norm.columns, [&](float x, std::int64_t /*column*/) { mean += x; });
      mean = reduce_block(mean, Plus()) / static_cast<float>(norm.columns);
    }
    float squares = 0;
    for_thread_values<Width>(in, start, norm.columns,
                             [&](float x, std::int64_t /*column*/) { squares += (x - mean) * (x - mean); });
    const float scale = norm.inverse_deviation(reduce_block(squares, Plus()));
    if (threadIdx.x == 0) {
      norm.means[row] = mean;
      norm.inverse_deviations[row] = scale;
    }
    for_thread_columns<Width>(norm.columns, [&](std::int64_t column) {
      Group<Width> x = load<Width>(in, start + column);
      if (norm.normal.data != nullptr) store(norm.normal, start + column, normal_of(x, mean, scale));
      const Group<Width> weight = load<Width>(norm.weight, column);
      const Group<Width> bias = norm.bias != nullptr ? load<Width>(norm.bias, column) : filled_with<Width>(0);
      for (int lane = 0; lane < Width; ++lane)
        x[lane] = kernels::normalize(x[lane], mean, scale * weight[lane], bias[lane]);
      store(norm.out, start + column, x);
    });
  }
}

template <int Width>
__device__ Group<Width> load_normal(const LayerNormGradient& gradient, std::int64_t row, std::int64_t column) {
  return normal_of(load<Width>(gradient.source(), row * gradient.forward.columns + column), gradient.centre(row),
                   gradient.scale(row));
}

/// The rows' terms of the weight's and the bias's gradients.
struct ParameterTerms {
  LayerNormGradient gradient;

  template <int Width>
  __device__ void add(const ThreadRows& rows, std::int64_t column, Group<Width>& grad_weight,
                      Group<Width>& grad_bias) const {
    for (std::int64_t row = rows.first; row < rows.end; row += rows.step) {
      const Group<Width> upstream = load<Width>(gradient.upstream, row * gradient.forward.columns + column);
      const Group<Width> normal = load_normal<Width>(gradient, row, column);
      for (int lane = 0; lane < Width; ++lane) {
        grad_weight[lane] += upstream[lane] * normal[lane];
        grad_bias[lane] += upstream[lane];
      }
    }
  }

  __device__ void finalize(std::int64_t column, double grad_weight, double grad_bias) const {
    gradient.weight_gradient[column] = static_cast<float>(grad_weight);
    if (gradient.bias_gradient != nullptr) gradient.bias_gradient[column] = static_cast<float>(grad_bias);
  }
};

template <int Width>
__device__ Group<Width> load_weighted(const LayerNormGradient& gradient, std::int64_t row, std::int64_t column) {
  Group<Width> upstream = load<Width>(gradient.upstream, row * gradient.forward.columns + column);
  const Group<Width> weight = load<Width>(gradient.forward.weight, column);
  for (int lane = 0; lane < Width; ++lane) upstream[lane] *= weight[lane];
  return upstream;
}

template <int Width>
__device__ void write_input_gradient(const LayerNormGradient& gradient, std::int64_t row) {
  const LayerNorm& norm = gradient.forward;
  float mean = 0;
  float slope = 0;
  for_thread_columns<Width>(norm.columns, [&](std::int64_t column) {
    const Group<Width> weighted = load_weighted<Width>(gradient, row, column);
    const Group<Width> normal = load_normal<Width>(gradient, row, column);
    for (int lane = 0; lane < Width; ++lane) {
      mean += weighted[lane];
      slope += weighted[lane] * normal[lane];
    }
  });
  mean = norm.is_rms ? 0 : reduce_block(mean, Plus()) / static_cast<float>(norm.columns);
  slope = reduce_block(slope, Plus()) / static_cast<float>(norm.columns);
  for_thread_columns<Width>(norm.columns, [&](std::int64_t column) {
    const std::int64_t index = row * norm.columns + column;
    const Group<Width> weighted = load_weighted<Width>(gradient, row, column);
    const Group<Width> normal = load_normal<Width>(gradient, row, column);
    Group<Width> sum = load_or_zeros<Width>(gradient.addend, index);
    for (int lane = 0; lane < Width; ++lane)
      sum[lane] += LayerNormGradient::formula(weighted[lane], normal[lane], mean, slope, norm.inverse_deviations[row]);
    store(gradient.in_gradient, index, sum);
    if (gradient.rounded_in_gradient.data != nullptr) store(gradient.rounded_in_gradient, index, sum);
  });
}

template <int Width>
__global__ void long_rows_gradient_kernel(LayerNormGradient gradient) {
  for (std::int64_t row = blockIdx.x; row < gradient.forward.rows; row += gridDim.x)
    write_input_gradient<Width>(gradient, row);
}

/// A job is a band of rows. The block has a thread for each group of columns, which reads its values once, and adds up
/// the band's terms for the parameters on the way.
template <int Width>
__global__ void __launch_bounds__(2 * block_size, 2)
    layer_norm_gradient_kernel(LayerNormGradient gradient, std::int64_t bands, float* partial) {
  const LayerNorm& norm = gradient.forward;
  const std::int64_t column = threadIdx.x * Width;
  const bool has_columns = column < norm.columns;
  const Group<Width> weight = has_columns ? load<Width>(norm.weight, column) : filled_with<Width>(0);
  for (std::int64_t band = blockIdx.x; band < bands; band += gridDim.x) {
    Group<Width> grad_weight = filled_with<Width>(0);
    Group<Width> grad_bias = grad_weight;
    for (std::int64_t row = band; row < norm.rows; row += bands) {
      const std::int64_t index = row * norm.columns + column;
      const Fetched<Width> upstream = fetch<Width>(gradient.upstream, index, has_columns);
      const Fetched<Width> source = fetch<Width>(gradient.source(), index, has_columns);
      const Fetched<Width> addend = fetch<Width>(gradient.addend, index, has_columns);
      const float inverse_deviation = norm.inverse_deviations[row];
      const Group<Width> normal =
          normal_of(source.as(gradient.source().type), gradient.centre(row), gradient.scale(row));
      Group<Width> weighted = upstream.as(gradient.upstream.type);
      float mean = 0;
      float slope = 0;
      for (int lane = 0; lane < Width; ++lane) {
        grad_weight[lane] += weighted[lane] * normal[lane];
        grad_bias[lane] += weighted[lane];
        weighted[lane] *= weight[lane];
        mean += weighted[lane];
        slope += weighted[lane] * normal[lane];
      }
      mean = norm.is_rms ? 0 : reduce_block(mean, Plus()) / static_cast<float>(norm.columns);
      slope = reduce_block(slope, Plus()) / static_cast<float>(norm.columns);
      if (!has_columns) continue;
      Group<Width> sum = addend.as(gradient.addend.type);
      for (int lane = 0; lane < Width; ++lane)
        sum[lane] += LayerNormGradient::formula(weighted[lane], normal[lane], mean, slope, inverse_deviation);
      store(gradient.in_gradient, index, sum);
      if (gradient.rounded_in_gradient.data != nullptr) store(gradient.rounded_in_gradient, index, sum);
    }
    if (!has_columns) continue;
    store(partial, 2 * band * norm.columns + column, grad_weight);
    store(partial, (2 * band + 1) * norm.columns + column, grad_bias);
  }
}

}  // namespace

void execute(const Queue& queue, const LayerNorm& norm) {
  with_widest_group(
      norm.columns,
      {norm.in.data, norm.addend.data, norm.sum.data, norm.normal.data, norm.out.data, norm.weight, norm.bias},
      [&](auto width) {
        launch(queue, norm.rows, threads_for_row(norm.columns / width), layer_norm_kernel<decltype(width)::value>,
               norm);
      });
}

void execute(const Queue& queue, const LayerNormGradient& gradient) {
  const LayerNorm& norm = gradient.forward;
  const auto run = [&](auto width) {
    const std::int64_t groups = norm.columns / width;
    if (groups > 2 * block_size || norm.rows == 0) {
      launch(queue, norm.rows, block_size, long_rows_gradient_kernel<decltype(width)::value>, gradient);
      return sum_column_pairs(queue, ParameterTerms{gradient}, norm.rows, norm.columns,
                              {gradient.source().data, gradient.upstream.data});
    }
    // As many blocks as fit on the GPU at once, with the registers that the kernel's bounds allow.
    const auto threads = static_cast<int>(round_up(groups, warp_size));
    const std::int64_t bands = std::min<std::int64_t>(divide_up(norm.rows, 4),
                                                      std::int64_t{queue.multiprocessors} * (4 * block_size / threads));
    const std::shared_ptr<void> memory = queue.scratch.allocate(2 * bands * norm.columns * size_of(DType::fp32));
    auto* partial = static_cast<float*>(memory.get());
    launch(queue, bands, threads, layer_norm_gradient_kernel<decltype(width)::value>, gradient, bands, partial);
    launch(queue, norm.columns, bands > 4 * warp_size ? 4 * warp_size : warp_size,
           finalize_columns_kernel<ParameterTerms>, ParameterTerms{gradient}, norm.columns, bands, partial);
  };
  with_widest_group(norm.columns,
                    {gradient.source().data, norm.weight, gradient.upstream.data, gradient.addend.data,
                     gradient.in_gradient.data, gradient.rounded_in_gradient.data},
                    run);
}

}  // namespace ringfuse::cuda
