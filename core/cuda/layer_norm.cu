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
        Group<Width> both = load<Width>(norm.in, start + column);
        both += load<Width>(norm.addend, start + column);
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

/// A row's terms of the weight's and the bias's gradients.
struct ParameterTerms {
  LayerNormGradient gradient;

  template <int Width>
  __device__ void add(std::int64_t row, std::int64_t column, Group<Width>& grad_weight, Group<Width>& grad_bias) const {
    const Group<Width> upstream = load<Width>(gradient.upstream, row * gradient.forward.columns + column);
    const Group<Width> normal = load_normal<Width>(gradient, row, column);
    for (int lane = 0; lane < Width; ++lane) {
      grad_weight[lane] += upstream[lane] * normal[lane];
      grad_bias[lane] += upstream[lane];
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

/// A job is a band of rows. With `partial`, the block has a thread for each group of columns, and that adds up the
/// band's terms for the parameters on the way.
template <int Width>
__global__ void layer_norm_gradient_kernel(LayerNormGradient gradient, std::int64_t bands, float* partial) {
  const std::int64_t columns = gradient.forward.columns;
  const std::int64_t column = threadIdx.x * Width;
  const bool adds_terms = partial != nullptr && column < columns;
  for (std::int64_t band = blockIdx.x; band < bands; band += gridDim.x) {
    Group<Width> grad_weight = filled_with<Width>(0);
    Group<Width> grad_bias = grad_weight;
    for (std::int64_t row = band; row < gradient.forward.rows; row += bands) {
      write_input_gradient<Width>(gradient, row);
      if (adds_terms) ParameterTerms{gradient}.add(row, column, grad_weight, grad_bias);
    }
    if (!adds_terms) continue;
    store(partial, 2 * band * columns + column, grad_weight);
    store(partial, (2 * band + 1) * columns + column, grad_bias);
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
    const auto kernel = layer_norm_gradient_kernel<decltype(width)::value>;
    const std::int64_t groups = norm.columns / width;
    if (groups > 2 * block_size || norm.rows == 0) {
      launch(queue, norm.rows, block_size, kernel, gradient, norm.rows, nullptr);
      return sum_column_pairs(queue, ParameterTerms{gradient}, norm.rows, norm.columns,
                              {gradient.source().data, gradient.upstream.data});
    }
    const std::int64_t bands = std::min<std::int64_t>(divide_up(norm.rows, 4), 1024);  // Enough for a large GPU.
    const std::shared_ptr<void> memory = queue.scratch.allocate(2 * bands * norm.columns * size_of(DType::fp32));
    auto* partial = static_cast<float*>(memory.get());
    launch(queue, bands, static_cast<int>(round_up(groups, warp_size)), kernel, gradient, bands, partial);
    launch(queue, norm.columns, warp_size, finalize_columns_kernel<ParameterTerms>, ParameterTerms{gradient},
           norm.columns, bands, partial);
  };
  with_widest_group(norm.columns,
                    {gradient.source().data, norm.weight, gradient.upstream.data, gradient.addend.data,
                     gradient.in_gradient.data, gradient.rounded_in_gradient.data},
                    run);
}

}  // namespace ringfuse::cuda
