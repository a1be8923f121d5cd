#include <cmath>

#include <ringfuse/core/cuda/access.cuh>
#include <ringfuse/core/cuda/grid.cuh>
#include <ringfuse/core/cuda/normalized.cuh>

// One thread per group of channels of each pixel that is written.

namespace ringfuse::cuda {
namespace {

using kernels::MaxPool;
using kernels::MaxPoolGradient;

struct Plane {
  std::int64_t height;
  std::int64_t width;
};

struct Place {
  std::int64_t image;
  std::int64_t y;
  std::int64_t x;
  std::int64_t channel;
};

__device__ Place place_of(std::int64_t index, Plane plane, std::int64_t channels) {
  const std::int64_t pixel = index / channels;
  const std::int64_t row = pixel / plane.width;
  return {row / plane.height, row % plane.height, pixel % plane.width, index % channels};
}

__device__ std::int64_t index_of(Place place, Plane plane, std::int64_t channels) {
  return ((place.image * plane.height + place.y) * plane.width + place.x) * channels + place.channel;
}

template <int Width>
__global__ void pool_kernel(MaxPool pool, Plane out, std::int64_t count) {
  const kernels::Window window = pool.images.window;
  const Plane in{pool.images.height, pool.images.width};
  for (std::int64_t index = thread_in_grid() * Width; index < count; index += threads_in_grid() * Width) {
    const Place at = place_of(index, out, pool.images.channels);
    Group<Width> best = filled_with<Width>(pool.relu ? 0.0F : -INFINITY);
    Group<Width> choice = filled_with<Width>(MaxPool::no_choice);
    const int size = static_cast<int>(window.size);
    for (int row = 0; row < size; ++row) {
      const std::int64_t y = at.y * window.stride - window.padding + row;
      for (int column = 0; column < size; ++column) {
        const std::int64_t x = at.x * window.stride - window.padding + column;
        if (y < 0 || y >= in.height || x < 0 || x >= in.width) continue;
        Group<Width> group = load<Width>(pool.input, index_of({at.image, y, x, at.channel}, in, pool.images.channels));
        if (pool.stats.means != nullptr) group = normalized(pool.stats, group, at.channel);
        for (int lane = 0; lane < Width; ++lane) {
          if (!MaxPool::beats(group[lane], best[lane])) continue;
          best[lane] = group[lane];
          choice[lane] = static_cast<float>(row * size + column);
        }
      }
    }
    store(pool.output, index, best);
    store(pool.choice, index, choice);
  }
}

/// Gathers from the windows that cover the pixel, so no two threads write one value.
template <int Width>
__global__ void unpool_kernel(MaxPoolGradient pool, Plane out, std::int64_t count) {
  const kernels::Window window = pool.images.window;
  const Plane in{pool.images.height, pool.images.width};
  for (std::int64_t index = thread_in_grid() * Width; index < count; index += threads_in_grid() * Width) {
    const Place at = place_of(index, in, pool.images.channels);
    const std::int64_t y = at.y + window.padding;
    const std::int64_t x = at.x + window.padding;
    const std::int64_t first_x = window.first_place_over(x);
    Group<Width> sum = filled_with<Width>(0);
    for (std::int64_t out_y = window.first_place_over(y); out_y * window.stride <= y && out_y < out.height; ++out_y) {
      for (std::int64_t out_x = first_x; out_x * window.stride <= x && out_x < out.width; ++out_x) {
        const std::int64_t source = index_of({at.image, out_y, out_x, at.channel}, out, pool.images.channels);
        const Group<Width> upstream = load<Width>(pool.output_gradient, source);
        const Group<Width> choice = load<Width>(pool.choice, source);
        const auto own = static_cast<float>((y - out_y * window.stride) * window.size + x - out_x * window.stride);
        for (int lane = 0; lane < Width; ++lane) sum[lane] += choice[lane] == own ? upstream[lane] : 0.0F;
      }
    }
    store(pool.input_gradient, index, sum);
  }
}

template <int Width>
__global__ void mean_pool_kernel(kernels::MeanPool pool) {
  for (std::int64_t index = thread_in_grid() * Width; index < pool.batch * pool.channels;
       index += threads_in_grid() * Width) {
    const std::int64_t first = index / pool.channels * pool.pixels * pool.channels + index % pool.channels;
    Group<Width> sum = filled_with<Width>(0);
    for (std::int64_t pixel = 0; pixel < pool.pixels; ++pixel) {
      const Group<Width> group = load<Width>(pool.images, first + pixel * pool.channels);
      for (int lane = 0; lane < Width; ++lane) sum[lane] += group[lane];
    }
    for (int lane = 0; lane < Width; ++lane) sum[lane] /= static_cast<float>(pool.pixels);
    store(pool.means, index, sum);
  }
}

template <int Width>
__global__ void mean_unpool_kernel(kernels::MeanPool pool) {
  const std::int64_t image_size = pool.pixels * pool.channels;
  for (std::int64_t index = thread_in_grid() * Width; index < pool.batch * image_size;
       index += threads_in_grid() * Width) {
    Group<Width> group = load<Width>(pool.means, index / image_size * pool.channels + index % pool.channels);
    for (int lane = 0; lane < Width; ++lane) group[lane] /= static_cast<float>(pool.pixels);
    store(pool.images, index, group);
  }
}

}  // namespace

void execute(const Queue& queue, const MaxPool& pool) {
  const Plane out{pool.images.out_height(), pool.images.out_width()};
  const std::int64_t count = pool.images.batch * out.height * out.width * pool.images.channels;
  with_widest_group(
      pool.images.channels, {pool.input.data, pool.output.data, pool.choice, pool.stats.means, pool.stats.biases},
      [&](auto width) { launch_threads(queue, count / width, pool_kernel<decltype(width)::value>, pool, out, count); });
}

void execute(const Queue& queue, const MaxPoolGradient& pool) {
  const kernels::ImageGeometry& images = pool.images;
  const std::int64_t count = images.batch * images.height * images.width * images.channels;
  with_widest_group(images.channels, {pool.output_gradient.data, pool.input_gradient.data, pool.choice},
                    [&](auto width) {
                      launch_threads(queue, count / width, unpool_kernel<decltype(width)::value>, pool,
                                     Plane{images.out_height(), images.out_width()}, count);
                    });
}

void execute(const Queue& queue, const kernels::MeanPool& pool) {
  with_widest_group(pool.channels, {pool.images.data, pool.means.data}, [&](auto width) {
    launch_threads(queue, pool.batch * pool.channels / width, mean_pool_kernel<decltype(width)::value>, pool);
  });
}

void execute(const Queue& queue, const kernels::MeanPoolGradient& gradient) {
  const kernels::MeanPool& pool = gradient.pool;
  with_widest_group(pool.channels, {pool.images.data, pool.means.data}, [&](auto width) {
    launch_threads(queue, pool.batch * pool.pixels * pool.channels / width, mean_unpool_kernel<decltype(width)::value>,
                   pool);
  });
}

}  // namespace ringfuse::cuda
