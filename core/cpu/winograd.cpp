#include <algorithm>

#include <ringfuse/core/cpu/pack.hpp>
#include <ringfuse/core/cpu/sums.hpp>
#include <ringfuse/core/cpu/winograd.hpp>
#include <ringfuse/core/cpu/winograd_transforms.hpp>

// The output is cut into tiles of 4x4 pixels. Transformed, the convolution is 36 independent products of [tiles,
// channels] by [channels, filters]. A thread takes a chunk of the filters and a range of the tiles, and carries a block
// of tiles at a time from the input to the output, in cache.

namespace ringfuse::cpu {
namespace winograd {
namespace {

using kernels::Convolution;
using Pass = Convolution::Pass;

constexpr std::int64_t planes = points * points;
constexpr std::int64_t taps = 9;

// Values in each plane: of a chunk's weights, of a block's input and output, and of a piece of the weights that goes
// through both transforms in the first-level cache.
constexpr std::int64_t chunk_size = 16384;
constexpr std::int64_t block_size = 4096;
constexpr std::int64_t piece = 128;

constexpr std::int64_t min_chunk = 64;  ///< Each chunk transforms the input again.
constexpr std::int64_t min_block = 24;  ///< Each block reads all of the chunk's weights.

/// A stride that is a large power of two would put all rows in one set of the cache.
std::int64_t skewed(std::int64_t size) { return size % 128 == 0 ? size + 16 : size; }

/// Neighbouring tiles in one row of tiles.
struct Run {
  std::int64_t image;
  std::int64_t top;   ///< In pixels of the output,
  std::int64_t left;  ///< as is this.
  Range in_block;
};

/// The sizes of the work and of a thread's buffers.
struct Layout {
  Layout(const Team& team, const Convolution& given)
      : simd(team.simd),
        conv(given.as_forward()),
        pass(given.pass),
        channels(conv.images.channels),
        across(divide_up(conv.images.width.places, tile)),
        down(divide_up(conv.images.height.places, tile)),
        tiles(conv.images.batch * down * across),
        chunks(
            divide_up(conv.filters, std::max<std::int64_t>(chunk_size / channels / min_chunk * min_chunk, min_chunk))),
        chunk(round_up(divide_up(conv.filters, chunks), column_multiple)),
        block(std::max<std::int64_t>(block_size / (channels + chunk) / min_block * min_block, min_block)),
        run(std::max<std::int64_t>(256 / std::max(channels, chunk), 2)) {
    // Transforming a chunk's filters takes about as long as this many tiles.
    constexpr std::int64_t filters_cost = 16;
    const auto cost = [&](std::int64_t by_filter, std::int64_t by_tile) {
      return divide_up(chunks, by_filter) * (divide_up(tiles, by_tile) + filters_cost);
    };
    for (std::int64_t by_filter = 1; by_filter <= std::min<std::int64_t>(chunks, team.threads); ++by_filter) {
      const std::int64_t by_tile = std::clamp<std::int64_t>(tiles / 8, 1, team.threads / by_filter);
      if (cost(by_filter, by_tile) >= cost(filter_parts, tile_parts)) continue;
      filter_parts = by_filter;
      tile_parts = by_tile;
    }
  }

  std::int64_t input_stride() const { return skewed(channels); }
  std::int64_t input_plane() const { return skewed(block * input_stride()); }
  std::int64_t output_plane() const { return skewed(block * chunk); }
  std::int64_t filter_plane() const { return skewed(channels * chunk); }
  std::int64_t half_row() const { return skewed((tile * run + 2) * std::max(channels, chunk)); }
  std::int64_t floats() const {
    return planes * (input_plane() + output_plane() + filter_plane()) + 2 * points * half_row();
  }

  template <class Work>
  void for_each_run(Range some, const Work& work) const {
    for (std::int64_t next = some.begin; next < some.end();) {
      const std::int64_t x = next % across;
      const std::int64_t count = std::min({run, across - x, some.end() - next});
      work(Run{next / across / down, next / across % down * tile, x * tile, {next - some.begin, count}});
      next += count;
    }
  }

  /// The pixels of the whole batch in the rows of tiles that start among these, but `shift` rows further down.
  Range pixels_of(Range some, std::int64_t height, std::int64_t width, std::int64_t shift) const {
    const auto row_of = [&](std::int64_t index) {
      const std::int64_t row = divide_up(index, across);
      return row / down * height + (row % down > 0 ? std::min(row % down * tile + shift, height) : 0);
    };
    return {row_of(some.begin) * width, (row_of(some.end()) - row_of(some.begin)) * width};
  }

  Simd simd;
  Convolution conv;
  Pass pass;
  std::int64_t channels;
  std::int64_t across;
  std::int64_t down;
  std::int64_t tiles;
  std::int64_t chunks;
  std::int64_t chunk;  ///< Filters.
  std::int64_t block;  ///< Tiles.
  std::int64_t run;    ///< Tiles, so few that their rows stay in the first-level cache.
  std::int64_t filter_parts = 1;
  std::int64_t tile_parts = 1;
};

/// Part of each pixel of some images.
struct Pixels {
  Operand first;
  std::int64_t height;
  std::int64_t width;
  std::int64_t stride;
  std::int64_t size;

  Operand at(std::int64_t image, std::int64_t y, std::int64_t x) const {
    return first + ((image * height + y) * width + x) * stride;
  }
};

/// One thread's work on one chunk of the filters.
template <class Vector>
class Job {
 public:
  Job(const Layout& layout, Range filters, float* scratch)
      : layout_(layout),
        conv_(layout.conv),
        filters_(filters),
        input_{conv_.input, conv_.images.height.length, conv_.images.width.length, layout.channels, layout.channels},
        output_{conv_.output + filters.begin, conv_.images.height.places, conv_.images.width.places, conv_.filters,
                filters.size},
        inputs_{scratch, layout.input_plane()},
        outputs_{inputs_[planes], layout.output_plane()},
        weights_{outputs_[planes], layout.filter_plane()},
        halves_{weights_[planes], layout.half_row()},
        converted_{halves_[points], layout.half_row()} {}

  void convolve(Range tiles) {
    transform_filters();
    std::array<float, chunk_size / column_multiple> bias{};
    if (conv_.bias) widen(layout_.simd, conv_.bias + filters_.begin, bias.data(), filters_.size);
    for_each_block(tiles, [&](Range block) {
      for (std::int64_t plane = 0; plane < planes; ++plane) {
        lookahead_.fetch();
        multiply(layout_.simd, {.rows = block.size,
                                .columns = filters_.size,
                                .depth = layout_.channels,
                                .a = {inputs_[plane], layout_.input_stride()},
                                .b = weights_[plane],
                                .out = outputs_[plane],
                                .out_stride = filters_.size,
                                .is_packed = true});
      }
      layout_.for_each_run(block, [&](const Run& run) { write_output(run, bias.data()); });
    });
  }

  /// Writes these tiles' terms of the gradient, as [filters, taps, channels].
  void write_filter_gradient(Range tiles, float* gradient) {
    for_each_block(tiles, [&](Range block) {
      layout_.for_each_run(
          block, [&](const Run& run) { read<FromOutput>(output_, run, run.top, run.left, outputs_, filters_.size); });
      for (std::int64_t plane = 0; plane < planes; ++plane) {
        lookahead_.fetch();
        multiply(layout_.simd, {.rows = layout_.channels,
                                .columns = filters_.size,
                                .depth = block.size,
                                .a = {inputs_[plane], 1, layout_.input_stride()},
                                .b = outputs_[plane],
                                .out = weights_[plane],
                                .out_stride = filters_.size,
                                .accumulates = block.begin > tiles.begin});
      }
    });
    const std::int64_t size = layout_.channels * filters_.size;
    for_each_piece({0, size}, piece, [&](Range some) {
      for (std::int64_t y = 0; y < points; ++y)
        transform<Vector, ToFilter>(weight_rows(points * y, 1, some), weight_rows(points * y, 1, some), some.size);
      for (std::int64_t x = 0; x < 3; ++x)
        transform<Vector, ToFilter>(weight_rows(x, points, some), weight_rows(x, points, some), some.size);
    });
    for (std::int64_t tap = 0; tap < taps; ++tap) {
      transpose_floats(layout_.simd, weights_[plane_of(tap)], filters_.size, gradient + tap * layout_.channels,
                       taps * layout_.channels, layout_.channels, filters_.size);
    }
  }

 private:
  /// The filters are transformed in place, from or to the top left corner of the planes.
  static std::int64_t plane_of(std::int64_t tap) { return tap / 3 * points + tap % 3; }

  Rows<float> weight_rows(std::int64_t first, std::int64_t step, Range some) const {
    return {weights_[first] + some.begin, step * weights_.stride};
  }

  void transform_filters() {
    const bool is_forward = layout_.pass == Pass::forward;
    const std::int64_t row = is_forward ? layout_.channels : conv_.filters;
    for (std::int64_t tap = 0; tap < taps; ++tap) {
      const FactorBlock all{conv_.weight + (is_forward ? tap : taps - 1 - tap) * row, taps * row, is_forward};
      pack_panels(layout_.simd, Words::floats, all.part({0, layout_.channels}, filters_), weights_[plane_of(tap)]);
    }
    for_each_piece({0, layout_.channels * filters_.size}, piece, [&](Range some) {
      for (std::int64_t x = 0; x < 3; ++x)
        transform<Vector, FromFilter>(weight_rows(x, points, some), weight_rows(x, points, some), some.size);
      for (std::int64_t y = 0; y < points; ++y)
        transform<Vector, FromFilter>(weight_rows(points * y, 1, some), weight_rows(points * y, 1, some), some.size);
    });
  }

  /// Calls `work` on each block, once its input is transformed.
  template <class Work>
  void for_each_block(Range tiles, const Work& work) {
    const std::int64_t pad_y = conv_.images.height.padding;
    const std::int64_t pad_x = conv_.images.width.padding;
    for_each_piece(tiles, layout_.block, [&](Range block) {
      layout_.for_each_run(block, [&](const Run& run) {
        read<FromInput>(input_, run, run.top - pad_y, run.left - pad_x, inputs_, layout_.input_stride());
      });
      const Range next{block.end(), std::min(layout_.block, tiles.end() - block.end())};
      prefetch(0, input_, layout_.pixels_of(next, input_.height, input_.width, 2 - pad_y));
      prefetch(
          1, output_,
          layout_.pixels_of(layout_.pass == Pass::weight_gradient ? next : block, output_.height, output_.width, 0));
      work(block);
    });
  }

  void prefetch(std::size_t slot, const Pixels& pixels, Range some) {
    const Operand first = pixels.at(0, 0, some.begin);
    if (pixels.size == pixels.stride) return lookahead_.set(slot, first, 0, 1, some.size * pixels.size, planes);
    lookahead_.set(slot, first, pixels.stride, some.size, pixels.size, planes);
  }

  /// Transforms a run whose first pixel is at `top` and `left`: down whole rows, which its tiles share, and then
  /// across.
  template <class Rule>
  void read(const Pixels& pixels, const Run& run, std::int64_t top, std::int64_t left, Rows<float> to,
            std::int64_t to_stride) {
    const std::int64_t size = pixels.size;
    const std::int64_t width = tile * (run.in_block.size - 1) + static_cast<std::int64_t>(Rule::inputs);
    const std::int64_t before = std::max<std::int64_t>(-left, 0);
    const std::int64_t inside = std::min(width, pixels.width - left) - before;
    std::array<const float*, Rule::inputs> rows{};
    for (std::int64_t row = 0; row < std::ssize(rows); ++row) {
      rows[row] = converted_[row];
      if (top + row < 0 || top + row >= pixels.height) {
        std::fill_n(converted_[row], inside * size, 0.0F);
      } else if (const Operand first = pixels.at(run.image, top + row, left + before); size == pixels.stride) {
        rows[row] = read_floats(layout_.simd, first, converted_[row], inside * size);
      } else {
        widen_rows(layout_.simd, first, pixels.stride, converted_[row], size, inside, size);
      }
    }
    transform<Vector, Rule>(rows, Rows<float>{halves_.first + before * size, halves_.stride}, inside * size);
    for (std::int64_t y = 0; y < points; ++y) {
      std::fill_n(halves_[y], before * size, 0.0F);
      std::fill_n(halves_[y] + (before + inside) * size, (width - before - inside) * size, 0.0F);
      for (std::int64_t index = 0; index < run.in_block.size; ++index) {
        transform<Vector, Rule>(Rows<float>{halves_[y] + index * tile * size, size},
                                Rows<float>{to[points * y] + (run.in_block.begin + index) * to_stride, to.stride},
                                size);
      }
    }
  }

  void write_output(const Run& run, const float* bias) {
    const std::int64_t size = filters_.size;
    for (std::int64_t y = 0; y < points; ++y) {
      for (std::int64_t index = 0; index < run.in_block.size; ++index) {
        transform<Vector, ToOutput>(
            Rows<float>{outputs_[points * y] + (run.in_block.begin + index) * size, outputs_.stride},
            Rows<float>{halves_[y] + index * tile * size, size}, size);
      }
    }
    const std::int64_t width = std::min(tile * run.in_block.size, output_.width - run.left);
    const std::int64_t height = std::min(tile, output_.height - run.top);
    const bool is_dense = size == output_.stride;
    const auto stored = [&](std::int64_t row) { return output_.at(run.image, run.top + row, run.left); };
    std::array<float*, tile> rows{};
    for (std::int64_t row = 0; row < tile; ++row)
      rows[row] = row < height && is_dense ? place_for(stored(row), converted_[row]) : converted_[row];
    transform<Vector, ToOutput>(halves_, rows, width * size);
    for (std::int64_t row = 0; row < height; ++row) {
      if (conv_.bias || conv_.relu) add_bias_and_relu(rows[row], width, bias, size, conv_.relu);
      if (is_dense) {
        write_floats(layout_.simd, rows[row], stored(row), width * size);
      } else {
        narrow_rows(layout_.simd, rows[row], size, stored(row), output_.stride, width, size);
      }
    }
  }

  const Layout& layout_;
  const Convolution& conv_;
  Range filters_;
  Pixels input_;
  Pixels output_;
  // The planes of the three transformed tensors.
  Rows<float> inputs_;
  Rows<float> outputs_;
  Rows<float> weights_;
  Rows<float> halves_;     ///< A run that is transformed along one axis.
  Rows<float> converted_;  ///< Its stored rows in fp32.
  Lookahead lookahead_;
};

/// `gradient` is null but for the weight's gradient.
template <class Vector>
void run_job(const Layout& layout, Range filters, Range tiles, float* scratch, float* gradient) {
  Job<Vector> job(layout, filters, scratch);
  gradient != nullptr ? job.write_filter_gradient(tiles, gradient) : job.convolve(tiles);
}

[[RINGFUSE_AVX512, gnu::flatten]] void run_avx512(const Layout& layout, Range filters, Range tiles, float* scratch,
                                                  float* gradient) {
  run_job<Vector16>(layout, filters, tiles, scratch, gradient);
}

[[RINGFUSE_AVX2, gnu::flatten]] void run_avx2(const Layout& layout, Range filters, Range tiles, float* scratch,
                                              float* gradient) {
  run_job<Vector8>(layout, filters, tiles, scratch, gradient);
}

}  // namespace
}  // namespace winograd

bool suits_winograd(Simd simd, const kernels::Convolution& conv) {
  const auto is_plain = [](const kernels::WindowAxis& axis) {
    return axis.size == 3 && axis.is_plain() && std::min(axis.length, axis.places) >= 3;
  };
  const kernels::WindowGeometry& images = conv.images;
  return simd != Simd::portable && conv.groups == 1 && images.depth == kernels::WindowAxis() &&
         is_plain(images.height) && is_plain(images.width) && images.channels % column_multiple == 0 &&
         conv.filters % column_multiple == 0 && images.batch * conv.weight_size() > 0;
}

void convolve_by_winograd(const Team& team, MemoryPool& scratch, const kernels::Convolution& conv) {
  const winograd::Layout layout(team, conv);
  const std::int64_t parts = layout.filter_parts * layout.tile_parts;
  const std::int64_t size = conv.weight_size();
  const bool is_gradient = conv.pass == kernels::Convolution::Pass::weight_gradient;
  const bool is_in_place = layout.tile_parts == 1 && conv.weight.type == DType::fp32;
  const std::int64_t sums_size = is_gradient && !is_in_place ? layout.tile_parts * size : 0;
  const auto memory = scratch.allocate((parts * layout.floats() + sums_size) * size_of(DType::fp32));
  auto* buffers = static_cast<float*>(memory.get());
  float* sums = is_in_place ? static_cast<float*>(conv.weight.data) : buffers + parts * layout.floats();
  team.for_each_part(parts, [&](std::int64_t part) {
    const std::int64_t tile_part = part / layout.filter_parts;
    const Range tiles = even_part({0, layout.tiles}, layout.tile_parts, tile_part);
    for (std::int64_t first = part % layout.filter_parts * layout.chunk; first < layout.conv.filters;
         first += layout.filter_parts * layout.chunk) {
      float* gradient = is_gradient ? sums + tile_part * size + first * (size / conv.filters) : nullptr;
      (team.simd == Simd::avx512 ? winograd::run_avx512 : winograd::run_avx2)(
          layout, {first, std::min(layout.chunk, layout.conv.filters - first)}, tiles, buffers + part * layout.floats(),
          gradient);
    }
  });
  if (sums_size > 0) add_parts(team, sums, layout.tile_parts, size, conv.weight);
}

}  // namespace ringfuse::cpu
