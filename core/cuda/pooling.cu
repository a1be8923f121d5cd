#include <cmath>
#include <utility>

#include <ringfuse/core/cuda/access.cuh>
#include <ringfuse/core/cuda/grid.cuh>
#include <ringfuse/core/cuda/normalized.cuh>

// One thread per group of channels of each pixel that is written.

namespace ringfuse::cuda {
namespace {

using kernels::MaxPool;
using kernels::MaxPoolGradient;

struct Coordinates {
  std::int64_t image;
  std::int64_t z;
  std::int64_t y;
  std::int64_t x;
  std::int64_t channel;
};

/// The sizes of a sample of the input or of the output.
struct Extent {
  std::int64_t depth;
  std::int64_t height;
  std::int64_t width;
  std::int64_t channels;

  __device__ Coordinates coordinates_of(std::int64_t index) const {
    const std::int64_t pixel = index / channels;
    const std::int64_t row = pixel / width;
    const std::int64_t plane = row / height;
    const std::int64_t image = depth == 1 ? plane : plane / depth;
    return {image, plane - image * depth, row % height, pixel % width, index % channels};
  }

  /// The index of another pixel in the same image and channel.
  __device__ std::int64_t index_of(const Coordinates& at, std::int64_t z, std::int64_t y, std::int64_t x) const {
    return (((at.image * depth + z) * height + y) * width + x) * channels + at.channel;
  }
};

/// What a kernel reads and what it writes.
struct Extents {
  template <class Axis>
  Extents(const kernels::Geometry<Axis>& images, bool is_gradient)
      : from{images.depth.length, images.height.length, images.width.length, images.channels},
        to{images.depth.places, images.height.places, images.width.places, images.channels},
        count(images.batch * (is_gradient ? images.in_pixels() : images.out_pixels()) * images.channels) {
    if (is_gradient) std::swap(from, to);
  }

  Extent from;
  Extent to;
  std::int64_t count;  ///< Of the values written.
};

__device__ float choice_of(const kernels::WindowGeometry& images, std::int64_t z, std::int64_t y, std::int64_t x) {
  return static_cast<float>(static_cast<int>((z * images.height.size + y) * images.width.size + x));
}

template <int Width>
__global__ void pool_kernel(MaxPool pool, Extents all) {
  const kernels::WindowGeometry& images = pool.images;
  for (std::int64_t index = thread_in_grid() * Width; index < all.count; index += threads_in_grid() * Width) {
    const Coordinates at = all.to.coordinates_of(index);
    Group<Width> best = filled_with<Width>(pool.relu ? 0.0F : -INFINITY);
    Group<Width> choice = filled_with<Width>(static_cast<float>(images.taps()));
    const auto take = [&](std::int64_t source, float tap) {
      Group<Width> group = load<Width>(pool.input, source);
      if (pool.stats.means != nullptr) group = normalized(pool.stats, group, at.channel);
      for (int lane = 0; lane < Width; ++lane) {
        if (!MaxPool::beats(group[lane], best[lane])) continue;
        best[lane] = group[lane];
        choice[lane] = tap;
      }
    };
    images.depth.for_each_position(at.z, [&](std::int64_t z, std::int64_t z_tap) {
      images.height.for_each_position(at.y, [&](std::int64_t y, std::int64_t y_tap) {
        images.width.for_each_position(at.x, [&](std::int64_t x, std::int64_t x_tap) {
          take(all.from.index_of(at, z, y, x), choice_of(images, z_tap, y_tap, x_tap));
        });
      });
    });
    store(pool.output, index, best);
    if (pool.choice.type == DType::uint8) {
      store(static_cast<std::uint8_t*>(pool.choice.data), index, choice);
    } else {
      store(static_cast<float*>(pool.choice.data), index, choice);
    }
  }
}

/// Gathers from the windows that cover the pixel, so no two threads write one value.
template <int Width>
__global__ void unpool_kernel(MaxPoolGradient pool, Extents all) {
  const kernels::WindowGeometry& images = pool.images;
  for (std::int64_t index = thread_in_grid() * Width; index < all.count; index += threads_in_grid() * Width) {
    const Coordinates at = all.to.coordinates_of(index);
    Group<Width> sum = filled_with<Width>(0);
    const auto add = [&](std::int64_t source, float tap) {
      const Group<Width> upstream = load<Width>(pool.output_gradient, source);
      const Group<Width> choice = load<Width>(pool.choice, source);
      for (int lane = 0; lane < Width; ++lane) sum[lane] += choice[lane] == tap ? upstream[lane] : 0.0F;
    };
    images.depth.for_each_place(at.z, [&](std::int64_t z, std::int64_t z_tap) {
      images.height.for_each_place(at.y, [&](std::int64_t y, std::int64_t y_tap) {
        images.width.for_each_place(at.x, [&](std::int64_t x, std::int64_t x_tap) {
          add(all.from.index_of(at, z, y, x), choice_of(images, z_tap, y_tap, x_tap));
        });
      });
    });
    store(pool.input_gradient, index, sum);
  }
}

/// Sums each row apart, which keeps the rounding error of a large window small.
template <int Width>
__global__ void resample_kernel(kernels::Resample resample, Extents all) {
  const bool is_gradient = resample.is_gradient;
  for (std::int64_t index = thread_in_grid() * Width; index < all.count; index += threads_in_grid() * Width) {
    const Coordinates at = all.to.coordinates_of(index);
    Group<Width> sum = filled_with<Width>(0);
    resample.images.depth.for_each_source(at.z, is_gradient, [&](std::int64_t z, float z_weight) {
      resample.images.height.for_each_source(at.y, is_gradient, [&](std::int64_t y, float y_weight) {
        Group<Width> row = filled_with<Width>(0);
        resample.images.width.for_each_source(at.x, is_gradient, [&](std::int64_t x, float x_weight) {
          const Group<Width> group = load<Width>(resample.from, all.from.index_of(at, z, y, x));
          for (int lane = 0; lane < Width; ++lane) row[lane] += x_weight * group[lane];
        });
        for (int lane = 0; lane < Width; ++lane) sum[lane] += z_weight * y_weight * row[lane];
      });
    });
    store(resample.to, index, sum);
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
  const Extents all(pool.images, /*is_gradient=*/false);
  with_widest_group(
      pool.images.channels, {pool.input.data, pool.output.data, pool.choice.data, pool.stats.means, pool.stats.biases},
      [&](auto width) { launch_threads(queue, all.count / width, pool_kernel<decltype(width)::value>, pool, all); });
}

void execute(const Queue& queue, const MaxPoolGradient& pool) {
  const Extents all(pool.images, /*is_gradient=*/true);
  with_widest_group(
      pool.images.channels, {pool.output_gradient.data, pool.input_gradient.data, pool.choice.data},
      [&](auto width) { launch_threads(queue, all.count / width, unpool_kernel<decltype(width)::value>, pool, all); });
}

void execute(const Queue& queue, const kernels::Resample& resample) {
  const Extents all(resample.images, resample.is_gradient);
  with_widest_group(resample.images.channels, {resample.from.data, resample.to.data}, [&](auto width) {
    launch_threads(queue, all.count / width, resample_kernel<decltype(width)::value>, resample, all);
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
