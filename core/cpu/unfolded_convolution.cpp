#include <algorithm>
#include <cstring>

#include <ringfuse/core/cpu/gemm.hpp>
#include <ringfuse/core/cpu/sums.hpp>
#include <ringfuse/core/cpu/unfolded_convolution.hpp>

namespace ringfuse::cpu {
namespace {

using kernels::Convolution;
using kernels::Gemm;

constexpr std::int64_t max_values = 1 << 21;  ///< Unfolded at a time, for each thread.

std::int64_t position_of(const kernels::WindowAxis& axis, std::int64_t place, std::int64_t tap) {
  return place * axis.stride - axis.padding + tap * axis.dilation;
}

/// Writes [places, taps, channels], with zeros for the padding. The places count through the whole batch.
void unfold(const kernels::WindowGeometry& images, Operand input, Range places, Operand to) {
  const auto& [batch, channels, depth, height, width] = images;
  const std::int64_t pixel_bytes = channels * size_of(input.type);
  const std::int64_t run_bytes = width.size * pixel_bytes;
  const std::int64_t window_bytes = images.taps() * pixel_bytes;
  for (std::int64_t line = places.begin / width.places; line * width.places < places.end(); ++line) {
    const std::int64_t image = line / height.places / depth.places;
    const std::int64_t begin = std::max<std::int64_t>(places.begin - line * width.places, 0);
    const std::int64_t end = std::min(places.end() - line * width.places, width.places);
    for (std::int64_t run = 0; run < depth.size * height.size; ++run) {
      const std::int64_t z = position_of(depth, line / height.places % depth.places, run / height.size);
      const std::int64_t y = position_of(height, line % height.places, run % height.size);
      const bool is_inside = z >= 0 && z < depth.length && y >= 0 && y < height.length;
      const std::int64_t row = ((image * depth.length + z) * height.length + y) * width.length;
      for (std::int64_t place = begin; place < end; ++place) {
        char* out =
            static_cast<char*>(to.data) + (line * width.places + place - places.begin) * window_bytes + run * run_bytes;
        const std::int64_t left = position_of(width, place, 0);
        const std::int64_t first = std::max<std::int64_t>(left, 0);
        const std::int64_t count = is_inside ? std::min(left + width.size, width.length) - first : 0;
        if (count < width.size) std::memset(out, 0, run_bytes);
        if (count > 0)
          std::memcpy(out + (first - left) * pixel_bytes, (input + (row + first) * channels).data, count * pixel_bytes);
      }
    }
  }
}

}  // namespace

bool suits_unfolding(Simd simd, const Convolution& conv) {
  constexpr std::int64_t max_window = max_values / 128;
  const std::int64_t window = conv.images.taps() * conv.images.channels;
  // The copies pay only if they are long, and if many filters use them. oneDNN is at its best in the forward pass.
  constexpr std::int64_t min_channels = 32;
  const std::int64_t min_filters = conv.pass == Convolution::Pass::forward && conv.images.taps() > 1 ? 512 : 64;
  return simd != Simd::portable && conv.pass != Convolution::Pass::input_gradient && conv.groups == 1 &&
         conv.images.width.dilation == 1 && conv.images.channels >= min_channels && conv.filters >= min_filters &&
         window <= max_window && window * conv.images.batch * conv.images.out_pixels() > 0;
}

void convolve_unfolded(const Team& team, MemoryPool& scratch, const Convolution& conv) {
  const std::int64_t window = conv.images.taps() * conv.images.channels;
  // Pieces are as long as memory allows, since each packs all the weights or adds to all their gradients.
  const std::int64_t max_places = std::min<std::int64_t>(max_values / window, 1024) * team.threads;
  const std::int64_t places = conv.images.batch * conv.images.out_pixels();
  const std::int64_t piece = divide_up(places, divide_up(places, max_places));
  const auto memory = scratch.allocate(piece * window * size_of(conv.input.type));
  const Operand rows{memory.get(), conv.input.type};
  const auto for_each_unfolded = [&](const auto& work) {
    for_each_piece({0, places}, piece, [&](Range some) {
      team.parallel_for(some.size, window, [&](Range own) {
        unfold(conv.images, conv.input, {some.begin + own.begin, own.size}, rows + own.begin * window);
      });
      work(some, conv.output + some.begin * conv.filters);
    });
  };

  if (conv.pass == Convolution::Pass::forward) {
    return for_each_unfolded([&](Range some, Operand output) {
      execute(team, scratch,
              Gemm{rows, conv.weight, output, some.size, conv.filters, window, /*transpose_a=*/false,
                   /*transpose_b=*/true, conv.bias, conv.relu ? Gemm::Activation::relu : Gemm::Activation::none});
    });
  }
  const std::int64_t size = conv.weight_size();
  const auto sums = piece < places ? scratch.allocate(2 * size * size_of(DType::fp32)) : nullptr;
  const Operand total = sums ? Operand{sums.get()} : conv.weight;
  for_each_unfolded([&](Range some, Operand upstream) {
    const bool is_first = some.begin == 0;
    execute(team, scratch,
            Gemm{upstream, rows, is_first ? total : total + size, conv.filters, window, some.size,
                 /*transpose_a=*/true});
    if (!is_first) add_parts(team, static_cast<float*>(total.data), 2, size, some.end() < places ? total : conv.weight);
  });
}

}  // namespace ringfuse::cpu
