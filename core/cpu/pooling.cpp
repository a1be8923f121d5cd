#include <algorithm>
#include <limits>
#include <vector>

#include <ringfuse/core/cpu/executors.hpp>

// Max pooling goes one image row at a time. Choices are handled as floats, so that a loop has lanes of one width.

namespace ringfuse::cpu {
namespace {

using kernels::MaxPool;
using kernels::WindowAxis;
using kernels::WindowGeometry;

/// fp32 buffers for a row of the input, and for a row of the output with its choices.
struct Rows {
  explicit Rows(const WindowGeometry& images)
      : in_size(images.width.length * images.channels),
        out_size(images.width.places * images.channels),
        input(in_size),
        output(out_size),
        choice(out_size) {}

  std::int64_t in_size;
  std::int64_t out_size;
  std::vector<float> input;
  std::vector<float> output;
  std::vector<float> choice;
};

/// Calls `visit(input, output, choice)` for each pixel of an input row in each window of an output row. The first two
/// are offsets in the rows, and `choice` stands for that pixel.
template <class Visit>
void for_each_tap(const WindowGeometry& images, std::int64_t window_row, const Visit& visit) {
  const WindowAxis width = images.width;
  const std::int64_t channels = images.channels;
  for (std::int64_t place = 0; place < width.places; ++place) {
    width.for_each_position(place, [&](std::int64_t x, std::int64_t tap) {
      visit(x * channels, place * channels, static_cast<float>(window_row * width.size + tap));
    });
  }
}

const float* normalize_row(const MaxPool& pool, const float* pixels, float* out) {
  const std::int64_t channels = pool.images.channels;
  const kernels::ChannelStats stats = pool.stats;
  for (std::int64_t start = 0; start < pool.images.width.length * channels; start += channels) {
#pragma omp simd
    for (std::int64_t c = 0; c < channels; ++c)
      out[start + c] = kernels::normalize(pixels[start + c], stats.means[c], stats.scales[c], stats.biases[c]);
  }
  return out;
}

void pool_row(Simd simd, const MaxPool& pool, std::int64_t row, Rows& rows) {
  const WindowGeometry& images = pool.images;
  const std::int64_t channels = images.channels;
  const Operand output = pool.output + row * rows.out_size;
  float* best = place_for(output, rows.output.data());
  float* choice = rows.choice.data();
  std::fill_n(best, rows.out_size, pool.relu ? 0.0F : -std::numeric_limits<float>::infinity());
  std::fill_n(choice, rows.out_size, static_cast<float>(images.taps()));

  const auto take_row = [&](std::int64_t in_row, std::int64_t window_row) {
    const float* pixels = read_floats(simd, pool.input + in_row * rows.in_size, rows.input.data(), rows.in_size);
    if (pool.stats.means != nullptr) pixels = normalize_row(pool, pixels, rows.input.data());
    for_each_tap(images, window_row, [=](std::int64_t in, std::int64_t out, float tap) {
#pragma omp simd
      for (std::int64_t c = 0; c < channels; ++c) {
        const float candidate = pixels[in + c];
        const float best_so_far = best[out + c];
        const float choice_so_far = choice[out + c];
        const bool wins = MaxPool::beats(candidate, best_so_far);
        best[out + c] = wins ? candidate : best_so_far;
        choice[out + c] = wins ? tap : choice_so_far;
      }
    });
  };
  const std::int64_t plane = row / images.height.places;
  const std::int64_t first_plane = plane / images.depth.places * images.depth.length;
  images.depth.for_each_position(plane % images.depth.places, [&](std::int64_t z, std::int64_t z_tap) {
    images.height.for_each_position(row % images.height.places, [&](std::int64_t y, std::int64_t y_tap) {
      take_row((first_plane + z) * images.height.length + y, z_tap * images.height.size + y_tap);
    });
  });
  write_floats(simd, best, output, rows.out_size);
  narrow(simd, choice, pool.choice + row * rows.out_size, rows.out_size);
}

void unpool_row(Simd simd, const kernels::MaxPoolGradient& pool, std::int64_t row, Rows& rows) {
  const WindowGeometry& images = pool.images;
  const std::int64_t channels = images.channels;
  const Operand result = pool.input_gradient + row * rows.in_size;
  float* sums = place_for(result, rows.input.data());
  std::fill_n(sums, rows.in_size, 0.0F);

  const auto add_row = [&](std::int64_t out_row, std::int64_t window_row) {
    const std::int64_t offset = out_row * rows.out_size;
    const float* upstream = read_floats(simd, pool.output_gradient + offset, rows.output.data(), rows.out_size);
    const float* choice = read_floats(simd, pool.choice + offset, rows.choice.data(), rows.out_size);
    for_each_tap(images, window_row, [=](std::int64_t in, std::int64_t out, float tap) {
#pragma omp simd
      for (std::int64_t c = 0; c < channels; ++c) {
        const float gradient = upstream[out + c];
        sums[in + c] += choice[out + c] == tap ? gradient : 0.0F;
      }
    });
  };
  const std::int64_t plane = row / images.height.length;
  const std::int64_t first_plane = plane / images.depth.length * images.depth.places;
  images.depth.for_each_place(plane % images.depth.length, [&](std::int64_t z, std::int64_t z_tap) {
    images.height.for_each_place(row % images.height.length, [&](std::int64_t y, std::int64_t y_tap) {
      add_row((first_plane + z) * images.height.places + y, z_tap * images.height.size + y_tap);
    });
  });
  write_floats(simd, sums, result, rows.in_size);
}

}  // namespace

void execute(const Team& team, const MaxPool& pool) {
  const auto& [batch, channels, depth, height, width] = pool.images;
  team.parallel_for(batch * depth.places * height.places, width.length * channels, [&](Range part) {
    Rows rows(pool.images);
    for (std::int64_t row = part.begin; row < part.end(); ++row) pool_row(team.simd, pool, row, rows);
  });
}

void execute(const Team& team, const kernels::MaxPoolGradient& pool) {
  const auto& [batch, channels, depth, height, width] = pool.images;
  team.parallel_for(batch * depth.length * height.length, width.length * channels, [&](Range part) {
    Rows rows(pool.images);
    for (std::int64_t row = part.begin; row < part.end(); ++row) unpool_row(team.simd, pool, row, rows);
  });
}

void execute(const Team& team, const kernels::MeanPool& pool) {
  team.parallel_for(pool.batch, pool.pixels * pool.channels, [&](Range part) {
    const std::int64_t channels = pool.channels;
    std::vector<float> buffer(channels);
    for (std::int64_t image = part.begin; image < part.end(); ++image) {
      std::vector<float> sums(channels);
      for (std::int64_t pixel = image * pool.pixels; pixel < (image + 1) * pool.pixels; ++pixel) {
        const float* in = read_floats(team.simd, pool.images + pixel * channels, buffer.data(), channels);
#pragma omp simd
        for (std::int64_t c = 0; c < channels; ++c) sums[c] += in[c];
      }
      for (float& sum : sums) sum /= static_cast<float>(pool.pixels);
      narrow(team.simd, sums.data(), pool.means + image * channels, channels);
    }
  });
}

void execute(const Team& team, const kernels::MeanPoolGradient& gradient) {
  const kernels::MeanPool& pool = gradient.pool;
  team.parallel_for(pool.batch, pool.pixels * pool.channels, [&](Range part) {
    std::vector<float> shares(pool.channels);
    for (std::int64_t image = part.begin; image < part.end(); ++image) {
      widen(team.simd, pool.means + image * pool.channels, shares.data(), pool.channels);
      for (float& share : shares) share /= static_cast<float>(pool.pixels);
      narrow_rows(team.simd, shares.data(), 0, pool.images + image * pool.pixels * pool.channels, pool.channels,
                  pool.pixels, pool.channels);
    }
  });
}

}  // namespace ringfuse::cpu
