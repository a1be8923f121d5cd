#include <algorithm>
#include <utility>
#include <vector>

#include <unistd.h>

#include <ringfuse/core/cpu/executors.hpp>
#include <ringfuse/core/cpu/gemm.hpp>
#include <ringfuse/core/cpu/pack.hpp>
#include <ringfuse/core/cpu/sums.hpp>
#include <ringfuse/core/cpu/thread_grid.hpp>

// A block of `b` is packed into the second-level cache, and strips of `a` pass over it. So the output is written row
// by row, and gets its bias, its activation and its rounding while it is in the first-level cache.

namespace ringfuse::cpu {
namespace {

using kernels::Gemm;
using Activation = Gemm::Activation;

/// The size of the fewest, nearly equal pieces of at most about `limit` that cover `size`.
std::int64_t piece_size(std::int64_t size, std::int64_t limit, std::int64_t multiple) {
  return round_up(divide_up(size, divide_up(size, limit)), multiple);
}

/// The words of a packed block of `b`. The next block, and rows of `a` and of the output, share its cache.
std::int64_t block_words() {
#ifdef _SC_LEVEL2_CACHE_SIZE
  static const std::int64_t cache_bytes = std::clamp<std::int64_t>(sysconf(_SC_LEVEL2_CACHE_SIZE), 1 << 19, 1 << 21);
#else
  constexpr std::int64_t cache_bytes = 1 << 19;
#endif
  return cache_bytes / 4 / size_of(DType::fp32);
}

/// One thread's rectangle of the product.
class BlockedProduct {
 public:
  BlockedProduct(const Team& team, const Gemm& gemm, std::int64_t max_columns)
      : simd_(team.simd),
        words_(words_for(team, gemm.a.type)),
        gemm_(gemm),
        a_{gemm.a, gemm.a_strides().row, !gemm.transpose_a, gemm.k, gemm.m},
        b_{gemm.b, gemm.b_strides().row, gemm.transpose_b, gemm.k, gemm.n},
        block_depth_(piece_size(gemm.k, words_ == Words::floats ? max_terms : 2 * max_terms, 16)),
        terms_(depth_in(words_, block_depth_)),
        block_width_(piece_size(round_up(max_columns, column_multiple),
                                std::min<std::int64_t>(block_words() / terms_ / 64 * 64, 1024), panel_width(simd_))),
        sums_in_place_(gemm.out.type == DType::fp32 && gemm.n % column_multiple == 0),
        sum_rows_(sums_in_place_ ? 0 : (gemm.k <= block_depth_ ? strip_rows : std::min(gemm.m, max_sum_rows))) {}

  std::int64_t scratch_floats() const {
    return terms_ * block_width_ + group_rows / strip_rows * terms_ * strip_stride + sum_rows_ * block_width_;
  }

  void run(Range rows, Range columns, float* scratch) {
    panels_ = scratch;
    strips_ = panels_ + terms_ * block_width_;
    sums_ = strips_ + group_rows / strip_rows * terms_ * strip_stride;
    for_each_piece(rows, sum_rows_ > strip_rows ? sum_rows_ : rows.size, [&](Range band) {
      for_each_piece(columns, block_width_, [&](Range stripe) {
        for_each_piece({0, gemm_.k}, block_depth_, [&](Range depth) {
          const bool is_last = depth.end() == gemm_.k;
          const std::int64_t next_term = is_last ? 0 : depth.end();
          const std::int64_t next_column = is_last ? stripe.end() : stripe.begin;
          const Range next_depth{next_term, std::min(block_depth_, gemm_.k - next_term)};
          const Range next_stripe{next_column, std::min(block_width_, columns.end() - next_column)};
          multiply_block(band, stripe, depth, next_depth, next_stripe);
        });
      });
    });
  }

 private:
  static constexpr std::int64_t max_terms = 256;
  /// `a` is packed and prefetched this many rows at a time.
  static constexpr std::int64_t group_rows = 8 * strip_rows;
  /// Bounds the fp32 sums of a 16-bit output.
  static constexpr std::int64_t max_sum_rows = 16 * group_rows;

  enum Slot : std::uint8_t { of_a, of_b, of_out, of_gelu };

  std::int64_t turns_in(std::int64_t rows, Range stripe, Range depth) const {
    return turns_in_product(simd_, rows, stripe.size, depth_in(words_, depth.size));
  }

  void prefetch(Slot slot, const FactorBlock& block, std::int64_t turns) {
    lookahead_.set(slot, block.first, block.stride, block.width > 0 ? block.stored_rows() : 0, block.stored_columns(),
                   turns);
  }

  void multiply_block(Range band, Range stripe, Range depth, Range next_depth, Range next_stripe) {
    pack_panels(simd_, words_, b_.part(depth, stripe), panels_);
    bool fetches_b = false;
    for_each_piece(band, group_rows, [&](Range group) {
      const std::int64_t rows_left = band.end() - group.begin;
      // Any earlier, and the lines would leave the cache again.
      if (rows_left <= 4 * group_rows && !std::exchange(fetches_b, true))
        prefetch(of_b, b_.part(next_depth, next_stripe), turns_in(rows_left, stripe, depth));
      const bool is_last = group.end() == band.end();
      const std::int64_t next_row = is_last ? band.begin : group.end();
      prefetch(of_a, a_.part(is_last ? next_depth : depth, {next_row, std::min(group_rows, band.end() - next_row)}),
               turns_in(group.size, stripe, depth));
      const bool is_packed = packs_a(depth);
      if (is_packed) pack_strips(simd_, words_, a_.part(depth, group), strips_);
      const std::int64_t strip_size = depth_in(words_, depth.size) * strip_stride;
      for_each_piece(group, strip_rows, [&](Range rows) {
        const float* packed = strips_ + (rows.begin - group.begin) / strip_rows * strip_size;
        multiply_strip(is_packed ? SmallProduct::Left{packed, 1, strip_stride} : read_strip(a_.part(depth, rows)), band,
                       rows, stripe, depth);
      });
    });
  }

  bool packs_a(Range depth) const {
    if (gemm_.transpose_a) {
      // Read in place, it costs a cache line for each term. Only wide panels pay for that, and only if the rows are
      // too close to meet in a few sets of the cache.
      return gemm_.a.type != DType::fp32 || simd_ != Simd::avx512 || a_.stride > 512;
    }
    const bool has_whole_words =
        depth.size % 2 == 0 && a_.stride % 2 == 0 && reinterpret_cast<std::uintptr_t>(a_.first.data) % 4 == 0;
    return words_ == Words::bf16_pairs && !has_whole_words;
  }

  SmallProduct::Left read_strip(const FactorBlock& strip) const {
    const auto* stored = static_cast<const float*>(strip.first.data);
    if (gemm_.transpose_a) return {stored, 1, strip.stride};
    if (words_ == Words::bf16_pairs) return {stored, strip.stride / 2};
    if (strip.first.type == DType::fp32) return {stored, strip.stride};
    const std::int64_t stride = terms_ + 16;  // Not a power of two, which would put all rows in one set of the cache.
    for (std::int64_t row = 0; row < strip.width; ++row)
      widen(simd_, strip.first + row * strip.stride, strips_ + row * stride, strip.depth);
    return {strips_, stride};
  }

  void multiply_strip(SmallProduct::Left a, Range band, Range rows, Range stripe, Range depth) {
    const std::int64_t corner = rows.begin * gemm_.n + stripe.begin;
    const std::int64_t stride = sums_in_place_ ? gemm_.n : block_width_;
    float* sums = sums_in_place_ ? static_cast<float*>(gemm_.out.data) + corner
                                 : sums_ + (rows.begin - band.begin) % sum_rows_ * block_width_;
    const bool is_last = depth.end() == gemm_.k;
    const std::int64_t turns = turns_in(rows.size, stripe, depth);
    const std::int64_t next_rows = std::min(strip_rows, band.end() - rows.end());
    const std::int64_t next = corner + rows.size * gemm_.n;
    if (is_last || sums_in_place_) lookahead_.set(of_out, gemm_.out + next, gemm_.n, next_rows, stripe.size, turns);
    if (is_last && gemm_.gelu_input)
      lookahead_.set(of_gelu, gemm_.gelu_input + next, gemm_.n, next_rows, stripe.size, turns);
    multiply(simd_, {.rows = rows.size,
                     .columns = round_up(stripe.size, column_multiple),
                     .depth = depth_in(words_, depth.size),
                     .a = a,
                     .b = panels_,
                     .out = sums,
                     .out_stride = stride,
                     .accumulates = depth.begin > 0,
                     .is_packed = true,
                     .words = words_,
                     .lookahead = &lookahead_});
    if (is_last) finish_sums(simd_, gemm_, sums, stride, rows, stripe);
  }

  Simd simd_;
  Words words_;
  Gemm gemm_;
  FactorBlock a_;
  FactorBlock b_;
  std::int64_t block_depth_;
  std::int64_t terms_;
  std::int64_t block_width_;
  bool sums_in_place_;
  std::int64_t sum_rows_;
  float* panels_ = nullptr;
  float* strips_ = nullptr;
  float* sums_ = nullptr;
  Lookahead lookahead_;
};

/// The product over some of the terms, for a transposed `a`.
Gemm slice_of(Gemm gemm, Range terms, Operand out) {
  gemm.given_a_strides = gemm.a_strides();
  gemm.given_b_strides = gemm.b_strides();
  gemm.a = gemm.a + terms.begin * gemm.a_strides().row;
  gemm.b = gemm.b + terms.begin * (gemm.transpose_b ? 1 : gemm.b_strides().row);
  gemm.k = terms.size;
  gemm.out = out;
  return gemm;
}

void finish_tile(Simd simd, const Gemm& gemm, float* values, const float* bias, std::int64_t offset,
                 std::int64_t count) {
  const auto apply = [=](auto formula) {
#pragma omp simd
    for (std::int64_t i = 0; i < count; ++i) values[i] = formula(i);
  };
  if (gemm.activation == Activation::relu) {
    apply([=](auto i) { return kernels::Relu()(values[i] + bias[i]); });
  } else if (gemm.bias) {
    apply([=](auto i) { return values[i] + bias[i]; });
  }
  if (gemm.activation == Activation::gelu) {
    narrow(simd, values, gemm.gelu_input + offset, count);
    apply([=](auto i) { return kernels::Gelu()(values[i]); });
  } else if (gemm.activation == Activation::gelu_gradient) {
    Tile buffer;
    const float* inputs = read_floats(simd, gemm.gelu_input + offset, buffer.data(), count);
    apply([=](auto i) { return kernels::GeluGradient()(values[i], inputs[i]); });
  }
  write_floats(simd, values, gemm.out + offset, count);
}

}  // namespace

void finish_sums(Simd simd, const Gemm& gemm, float* sums, std::int64_t stride, Range rows, Range columns) {
  static constexpr Tile zeros{};
  vectorized(simd, [&] {
    for_each_piece(columns, tile_size, [&](Range tile) {
      Tile buffer;
      const float* bias =
          gemm.bias ? read_floats(simd, gemm.bias + tile.begin, buffer.data(), tile.size) : zeros.data();
      for (std::int64_t row = 0; row < rows.size; ++row) {
        finish_tile(simd, gemm, sums + row * stride + (tile.begin - columns.begin), bias,
                    (rows.begin + row) * gemm.n + tile.begin, tile.size);
      }
    });
  });
}

void execute(const Team& team, MemoryPool& scratch, const Gemm& gemm) {
  if (gemm.m == 0 || gemm.n == 0) return;
  if (gemm.k == 0) {
    for (std::int64_t row = 0; row < gemm.m; ++row) {
      for_each_piece({0, gemm.n}, tile_size, [&](Range tile) {
        Tile zeros{};
        finish_sums(team.simd, gemm, zeros.data(), 0, {row, 1}, tile);
      });
    }
    return;
  }
  const ThreadGrid grid(team.threads, gemm);
  const std::int64_t size = gemm.m * gemm.n;
  const auto sums = grid.slices() > 1 ? scratch.allocate(grid.slices() * size * size_of(DType::fp32)) : nullptr;
  std::vector<BlockedProduct> slices;
  std::int64_t floats = 0;
  for (std::int64_t index = 0; index < grid.slices(); ++index) {
    const Gemm slice =
        sums ? slice_of(gemm, even_part({0, gemm.k}, grid.slices(), index), Operand{sums.get()} + index * size) : gemm;
    floats = std::max(floats, round_up(slices.emplace_back(team, slice, grid.max_columns()).scratch_floats(), 1024));
  }
  const auto buffers = scratch.allocate(grid.threads() * floats * size_of(DType::fp32));
  team.for_each_part(grid.threads(), [&](std::int64_t thread) {
    BlockedProduct own = slices[grid.slice_of(thread)];
    own.run(grid.rows_of(thread), grid.columns_of(thread), static_cast<float*>(buffers.get()) + thread * floats);
  });
  if (sums) add_parts(team, static_cast<float*>(sums.get()), grid.slices(), size, gemm.out);
}

}  // namespace ringfuse::cpu
