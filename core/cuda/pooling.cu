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

template <class Index>
struct Coordinates {
  Index image;
  Index z;
  Index y;
  Index x;
  Index channel;
};

/// The sizes of a sample of the input or of the output.
struct Extent {
  std::int64_t depth;
  std::int64_t height;
  std::int64_t width;
  std::int64_t channels;

  template <class Index>
  __device__ Coordinates<Index> coordinates_of(Index index) const {
    const Index pixel = index / Index(channels);
    const Index row = pixel / Index(width);
    const Index plane = row / Index(height);
    const Index image = depth == 1 ? plane : plane / Index(depth);
    return {image, plane - image * Index(depth), row % Index(height), pixel % Index(width), index % Index(channels)};
  }

  /// The index of another pixel in the same image and channel.
  template <class Index>
  __device__ Index index_of(const Coordinates<Index>& at, Index z, Index y, Index x) const {
    return (((at.image * Index(depth) + z) * Index(height) + y) * Index(width) + x) * Index(channels) + at.channel;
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

template <class Index>
__device__ float choice_of(const kernels::WindowGeometry& images, Index z, Index y, Index x) {
  return static_cast<float>(static_cast<int>((z * Index(images.height.size) + y) * Index(images.width.size) + x));
}

template <int Width, class Index>
__global__ void pool_kernel(MaxPool pool, Extents all) {
  const kernels::WindowGeometry& images = pool.images;
  for (std::int64_t index = thread_in_grid() * Width; index < all.count; index += threads_in_grid() * Width) {
    const Coordinates<Index> at = all.to.coordinates_of(static_cast<Index>(index));
    Group<Width> best = filled_with<Width>(pool.relu ? 0.0F : -INFINITY);
    Group<Width> choice = filled_with<Width>(static_cast<float>(images.taps()));
    const auto take = [&](Index source, float tap) {
      Group<Width> group = load<Width>(pool.input, source);
      if (pool.stats.means != nullptr) group = normalized(pool.stats, group, at.channel);
      for (int lane = 0; lane < Width; ++lane) {
        if (!MaxPool::beats(group[lane], best[lane])) continue;
        best[lane] = group[lane];
        choice[lane] = tap;
      }
    };
    images.depth.for_each_position(at.z, [&](Index z, Index z_tap) {
      images.height.for_each_position(at.y, [&](Index y, Index y_tap) {
        images.width.for_each_position(at.x, [&](Index x, Index x_tap) {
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
template <int Width, class Index>
__global__ void unpool_kernel(MaxPoolGradient pool, Extents all) {
  const kernels::WindowGeometry& images = pool.images;
  for (std::int64_t index = thread_in_grid() * Width; index < all.count; index += threads_in_grid() * Width) {
    const Coordinates<Index> at = all.to.coordinates_of(static_cast<Index>(index));
    Group<Width> sum = filled_with<Width>(0);
    const auto add = [&](Index source, float tap) {
      const Fetched<Width> fetched = fetch<Width>(pool.output_gradient, source);
      const Group<Width> choice = load<Width>(pool.choice, source);
      const Group<Width> upstream = fetched.as(pool.output_gradient.type);
      for (int lane = 0; lane < Width; ++lane) sum[lane] += choice[lane] == tap ? upstream[lane] : 0.0F;
    };
    images.depth.for_each_place(at.z, [&](Index z, Index z_tap) {
      images.height.for_each_place(at.y, [&](Index y, Index y_tap) {
        images.width.for_each_place(at.x, [&](Index x, Index x_tap) {
          add(all.from.index_of(at, z, y, x), choice_of(images, z_tap, y_tap, x_tap));
        });
      });
    });
    store(pool.input_gradient, index, sum);
  }
}

/// Max pooling spends most of its time on indices, and 32-bit ones take far fewer instructions.
bool fits_32_bits(const kernels::WindowGeometry& images) {
  const auto is_short = [](const kernels::WindowAxis& axis) {
    return axis.span() + axis.padding + axis.stride < 1 << 20;
  };
  return images.batch * std::max(images.in_pixels(), images.out_pixels()) * images.channels < 1 << 30 &&
         is_short(images.depth) && is_short(images.height) && is_short(images.width);
}

/// Sums each row apart, which keeps the rounding error of a large window small.
template <int Width>
__global__ void resample_kernel(kernels::Resample resample, Extents all) {
  const bool is_gradient = resample.is_gradient;
  for (std::int64_t index = thread_in_grid() * Width; index < all.count; index += threads_in_grid() * Width) {
    const Coordinates<std::int64_t> at = all.to.coordinates_of(index);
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
  with_widest_group(pool.images.channels,
                    {pool.input.data, pool.output.data, pool.choice.data, pool.stats.means, pool.stats.biases},
                    [&](auto width) {
                      launch_threads(queue, all.count / width,
                                     fits_32_bits(pool.images) ? pool_kernel<decltype(width)::value, int>
                                                               : pool_kernel<decltype(width)::value, std::int64_t>,
                                     pool, all);
                    });
}

void execute(const Queue& queue, const MaxPoolGradient& pool) {
  const Extents all(pool.images, /*is_gradient=*/true);
  with_widest_group(pool.images.channels, {pool.output_gradient.data, pool.input_gradient.data, pool.choice.data},
                    [&](auto width) {
                      launch_threads(queue, all.count / width,
                                     fits_32_bits(pool.images) ? unpool_kernel<decltype(width)::value, int>
                                                               : unpool_kernel<decltype(width)::value, std::int64_t>,
                                     pool, all);
                    });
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
