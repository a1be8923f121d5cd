#include <algorithm>
#include <array>
#include <cmath>

#include <ringfuse/core/cpu/dense.hpp>
#include <ringfuse/core/cpu/executors.hpp>
#include <ringfuse/core/cpu/onednn.hpp>

namespace ringfuse::cpu {
namespace {

using kernels::Gemm;

/// Part of a row-major matrix, as it is stored.
struct Block {
  Operand start;
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  std::int64_t stride = 0;

  Block part(Range row_range, Range column_range) const {
    return {start + (row_range.begin * stride + column_range.begin), row_range.size, column_range.size, stride};
  }
};

/// One operand of the product. It hands out blocks in the arithmetic type, and never widens the same block twice in a
/// row.
class Factor {
 public:
  Factor(OneDnn& dnn, const Block& whole, bool transposed, std::int64_t block_size)
      : team_(dnn.team()),
        whole_(transposed ? Block{whole.start, whole.columns, whole.rows, whole.stride} : whole),
        transposed_(transposed),
        buffer_(dnn.arithmetic_for(whole.start.type) == whole.start.type ? nullptr
                                                                         : dnn.scratch(block_size, DType::fp32)) {}

  Block block(Range rows, Range columns) {
    const Block stored = transposed_ ? whole_.part(columns, rows) : whole_.part(rows, columns);
    if (!buffer_) return stored;
    auto* wide = static_cast<float*>(buffer_.get());
    if (std::exchange(widened_from_, stored.start.data) != stored.start.data) {
      team_.parallel_for(stored.rows, stored.columns, [&](Range part) {
        for (std::int64_t row = part.begin; row < part.end(); ++row) {
          widen(team_.simd, stored.start + row * stored.stride, wide + row * stored.columns, stored.columns);
        }
      });
    }
    return {{wide, DType::fp32}, stored.rows, stored.columns, stored.columns};
  }

 private:
  Team team_;
  Block whole_;
  bool transposed_;
  std::shared_ptr<void> buffer_;
  const void* widened_from_ = nullptr;
};

struct ProductTiling {
  std::int64_t m;
  std::int64_t n;
  std::int64_t k;
};

/// The size of the fewest, nearly equal pieces of at most about `limit` that cover `size`.
std::int64_t piece_size(std::int64_t size, std::int64_t limit) {
  if (size <= limit) return std::max<std::int64_t>(size, 1);
  return round_up(divide_up(size, divide_up(size, limit)), 64);
}

class GemmExecutor {
 public:
  GemmExecutor(Team team, MemoryPool& scratch) : dnn_(team, scratch) {}

  void run(const Gemm& gemm) {
    const ProductTiling tiling = tiling_for(gemm);
    Factor a(dnn_, {gemm.a, gemm.m, gemm.k, gemm.a_strides().row}, gemm.transpose_a, tiling.m * tiling.k);
    Factor b(dnn_, {gemm.b, gemm.k, gemm.n, gemm.b_strides().row}, gemm.transpose_b, tiling.k * tiling.n);
    const auto buffer = gemm.out.type == DType::fp32 ? nullptr : dnn_.scratch(tiling.m * tiling.n, DType::fp32);
    const Block whole{gemm.out, gemm.m, gemm.n, gemm.n};

    for_each_piece({0, gemm.m}, tiling.m, [&](Range rows) {
      for_each_piece({0, gemm.n}, tiling.n, [&](Range columns) {
        const Block out = whole.part(rows, columns);
        const Block sums = buffer ? Block{{buffer.get(), DType::fp32}, out.rows, out.columns, out.columns} : out;
        for_each_piece({0, gemm.k}, tiling.k, [&](Range depth) {
          multiply(gemm, a.block(rows, depth), b.block(depth, columns), sums, depth.begin > 0);
        });
        finish(gemm, sums, out, columns);
      });
    });
  }

 private:
  ProductTiling tiling_for(const Gemm& gemm) const {
    const std::int64_t budget = std::int64_t{128 * 1024} * dnn_.team().threads;  // Floats: half of a typical L2 cache.
    if (dnn_.arithmetic_for(gemm.a.type) == gemm.a.type) {
      // oneDNN blocks for the cache by itself. Only the fp32 sums of a 16-bit result need a bound.
      const std::int64_t rows = std::max<std::int64_t>(256, budget / std::max<std::int64_t>(gemm.n, 1));
      return {piece_size(gemm.m, gemm.out.type == DType::fp32 ? gemm.m : rows), piece_size(gemm.n, gemm.n),
              piece_size(gemm.k, gemm.k)};
    }
    const std::int64_t k = piece_size(gemm.k, 1024);
    const std::int64_t side = budget / std::max<std::int64_t>(k, 128);
    return {piece_size(gemm.m, side), piece_size(gemm.n, side), k};
  }

  static dnnl::memory::desc describe(const Block& block, bool transposed) {
    using Dims = dnnl::memory::dims;
    const auto type = OneDnn::data_type(block.start.type);
    if (transposed) return {Dims{block.columns, block.rows}, type, Dims{1, block.stride}};
    return {Dims{block.rows, block.columns}, type, Dims{block.stride, 1}};
  }

  void multiply(const Gemm& gemm, const Block& a, const Block& b, const Block& sums, bool accumulate) {
    // sgemm is 5 to 15% faster than the matmul primitive, except with a transposed b, where it is as much slower.
    if (a.start.type == DType::fp32 && !gemm.transpose_b) {
      const auto floats = [](const Block& block) { return static_cast<float*>(block.start.data); };
      dnnl::error::wrap_c_api(
          dnnl_sgemm(gemm.transpose_a ? 'T' : 'N', 'N', sums.rows, sums.columns, b.rows, 1, floats(a), a.stride,
                     floats(b), b.stride, accumulate ? 1 : 0, floats(sums), sums.stride),
          "oneDNN's sgemm failed");
      return;
    }
    const Key key{a.rows,           a.columns,        a.stride,    b.rows,
                  b.columns,        b.stride,         sums.stride, static_cast<std::int64_t>(a.start.type),
                  gemm.transpose_a, gemm.transpose_b, accumulate};
    const Primitive& matmul = matmuls_.find_or_create(key, [&] {
      dnnl::post_ops post_ops;
      if (accumulate) post_ops.append_sum();
      return dnn_.make<dnnl::matmul>(post_ops, describe(a, gemm.transpose_a), describe(b, gemm.transpose_b),
                                     describe(sums, false));
    });
    dnn_.run(matmul, {{DNNL_ARG_SRC, a.start.data}, {DNNL_ARG_WEIGHTS, b.start.data}, {DNNL_ARG_DST, sums.start.data}});
  }

  /// Adds the bias, applies ReLU and rounds, in one pass. oneDNN's own ReLU may turn NaN into zero.
  void finish(const Gemm& gemm, const Block& sums, const Block& out, Range columns) const {
    const bool has_sums = gemm.k > 0;
    const bool relu = gemm.activation == Gemm::Activation::relu;
    if (has_sums && !gemm.bias && !relu && gemm.out.type == DType::fp32) return;
    const Team& team = dnn_.team();
    team.parallel_for(out.rows, out.columns, [&, relu](Range part) {
      for_each_piece({0, out.columns}, tile_size, [&](Range tile) {
        Tile bias{};
        if (gemm.bias) widen(team.simd, gemm.bias + (columns.begin + tile.begin), bias.data(), tile.size);
        for (std::int64_t row = part.begin; row < part.end(); ++row) {
          float* values = static_cast<float*>(sums.start.data) + row * sums.stride + tile.begin;
          if (!has_sums) std::fill_n(values, tile.size, 0.0F);
#pragma omp simd
          for (std::int64_t i = 0; i < tile.size; ++i) {
            const float value = values[i] + bias[i];
            values[i] = relu ? kernels::Relu{}(value) : value;
          }
          write_floats(team.simd, values, out.start + (row * out.stride + tile.begin), tile.size);
        }
      });
    });
  }

  using Key = std::array<std::int64_t, 11>;

  OneDnn dnn_;
  PlanCache<Key, Primitive> matmuls_;
};

}  // namespace

std::function<void(const Gemm&)> make_gemm_executor(Team team, MemoryPool& scratch) {
  return [executor = std::make_shared<GemmExecutor>(team, scratch)](const Gemm& gemm) { executor->run(gemm); };
}

}  // namespace ringfuse::cpu
