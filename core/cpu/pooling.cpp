#include <algorithm>
#include <limits>
#include <vector>

#include <ringfuse/core/cpu/executors.hpp>

// Max pooling goes one image row at a time. Choices are handled as floats, so that a loop has lanes of one width.

namespace ringfuse::cpu {
namespace {

using kernels::ImageGeometry;
using kernels::MaxPool;

/// Calls `visit(input, output, place)` for each pixel of an input row in each window of an output row. The first two
/// are offsets in the rows, and `place` is the choice that stands for that pixel.
template <class Visit>
void for_each_place(const ImageGeometry& images, std::int64_t window_row, const Visit& visit) {
  const auto [size, stride, padding] = images.window;
  const std::int64_t out_width = images.out_width();
  for (std::int64_t out_x = 0; out_x < out_width; ++out_x) {
    const std::int64_t left = out_x * stride - padding;
    for (std::int64_t x = std::max<std::int64_t>(left, 0); x < std::min(left + size, images.width); ++x) {
      visit(x * images.channels, out_x * images.channels, static_cast<float>(window_row * size + x - left));
    }
  }
}

/// fp32 buffers for a row of the input, and for a row of the output with its choices.
struct Rows {
  explicit Rows(const ImageGeometry& images)
      : in_size(images.width * images.channels),
        out_size(images.out_width() * images.channels),
        input(in_size),
        output(out_size),
        choice(out_size) {}

  std::int64_t in_size;
  std::int64_t out_size;
  std::vector<float> input;
  std::vector<float> output;
  std::vector<float> choice;
};

const float* normalize_row(const MaxPool& pool, const float* pixels, float* out) {
  const std::int64_t channels = pool.images.channels;
  const kernels::ChannelStats stats = pool.stats;
  for (std::int64_t start = 0; start < pool.images.width * channels; start += channels) {
#pragma omp simd
    for (std::int64_t c = 0; c < channels; ++c)
      out[start + c] = kernels::normalize(pixels[start + c], stats.means[c], stats.scales[c], stats.biases[c]);
  }
  return out;
}

void pool_row(Simd simd, const MaxPool& pool, std::int64_t row, Rows& rows) {
  const ImageGeometry& images = pool.images;
  const std::int64_t channels = images.channels;
  const std::int64_t image = row / images.out_height();
  const std::int64_t top = row % images.out_height() * images.window.stride - images.window.padding;
  const Operand output = pool.output + row * rows.out_size;
  float* best = place_for(output, rows.output.data());
  float* choice = rows.choice.data();
  std::fill_n(best, rows.out_size, pool.relu ? 0.0F : -std::numeric_limits<float>::infinity());
  std::fill_n(choice, rows.out_size, float{MaxPool::no_choice});

  for (std::int64_t y = std::max<std::int64_t>(top, 0); y < std::min(top + images.window.size, images.height); ++y) {
    const Operand input = pool.input + (image * images.height + y) * rows.in_size;
    const float* pixels = read_floats(simd, input, rows.input.data(), rows.in_size);
    if (pool.stats.means != nullptr) pixels = normalize_row(pool, pixels, rows.input.data());
    for_each_place(images, y - top, [=](std::int64_t in, std::int64_t out, float place) {
#pragma omp simd
      for (std::int64_t c = 0; c < channels; ++c) {
        const float candidate = pixels[in + c];
        const float best_so_far = best[out + c];
        const float choice_so_far = choice[out + c];
        const bool wins = MaxPool::beats(candidate, best_so_far);
        best[out + c] = wins ? candidate : best_so_far;
        choice[out + c] = wins ? place : choice_so_far;
      }
    });
  }
  write_floats(simd, best, output, rows.out_size);
  narrow(simd, choice, {pool.choice + row * rows.out_size, DType::uint8}, rows.out_size);
}

void unpool_row(Simd simd, const kernels::MaxPoolGradient& pool, std::int64_t row, Rows& rows) {
  const ImageGeometry& images = pool.images;
  const auto [size, stride, padding] = images.window;
  const std::int64_t channels = images.channels;
  const std::int64_t image = row / images.height;
  const std::int64_t padded_y = row % images.height + padding;
  const Operand result = pool.input_gradient + row * rows.in_size;
  float* sums = place_for(result, rows.input.data());
  std::fill_n(sums, rows.in_size, 0.0F);

  const std::int64_t first = images.window.first_place_over(padded_y);
  for (std::int64_t out_y = first; out_y < std::min(padded_y / stride + 1, images.out_height()); ++out_y) {
    const std::int64_t offset = (image * images.out_height() + out_y) * rows.out_size;
    const float* upstream = read_floats(simd, pool.output_gradient + offset, rows.output.data(), rows.out_size);
    const float* choice = read_floats(simd, {pool.choice + offset, DType::uint8}, rows.choice.data(), rows.out_size);
    for_each_place(images, padded_y - out_y * stride, [=](std::int64_t in, std::int64_t out, float place) {
#pragma omp simd
      for (std::int64_t c = 0; c < channels; ++c) {
        const float gradient = upstream[out + c];
        sums[in + c] += choice[out + c] == place ? gradient : 0.0F;
      }
    });
  }
  write_floats(simd, sums, result, rows.in_size);
}

}  // namespace

void execute(const Team& team, const MaxPool& pool) {
  const ImageGeometry& images = pool.images;
  team.parallel_for(images.batch * images.out_height(), images.width * images.channels, [&](Range part) {
    Rows rows(images);
    for (std::int64_t row = part.begin; row < part.end(); ++row) pool_row(team.simd, pool, row, rows);
  });
}

void execute(const Team& team, const kernels::MaxPoolGradient& pool) {
  const ImageGeometry& images = pool.images;
  team.parallel_for(images.batch * images.height, images.width * images.channels, [&](Range part) {
    Rows rows(images);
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
