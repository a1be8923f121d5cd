#include <ringfuse/core/cpu/executors.hpp>
#include <ringfuse/core/cpu/pack.hpp>
#include <ringfuse/core/cpu/rows.hpp>

// A batch of small products. A job is one whole product, whose operands fit in cache.

namespace ringfuse::cpu {
namespace {

class SmallGemm {
 public:
  SmallGemm(Simd simd, const kernels::Gemm& gemm)
      : simd_(simd),
        padded_n_(round_up(gemm.n, column_multiple)),
        a_(gemm.m * gemm.k),
        b_(gemm.k * padded_n_),
        stored_b_(gemm.transpose_b ? gemm.k * gemm.n : 0),
        out_(gemm.m * padded_n_) {}

  void run(const kernels::Gemm& gemm) {
    float* out = padded_n_ == gemm.n ? place_for(gemm.out, out_.data()) : out_.data();
    multiply(simd_, {gemm.m, padded_n_, gemm.k, read_a(gemm), read_b(gemm), out, padded_n_});
    if (padded_n_ == gemm.n) return write_floats(simd_, out, gemm.out, gemm.m * gemm.n);
    narrow_rows(simd_, out, padded_n_, gemm.out, gemm.n, gemm.m, gemm.n);
  }

 private:
  struct Rows {
    const float* data;
    std::int64_t stride;
  };

  /// A stored matrix in fp32: the operand itself, or `buffer` filled with it.
  Rows read_rows(Operand from, std::int64_t stride, std::int64_t rows, std::int64_t columns, float* buffer) const {
    if (from.type == DType::fp32 || stride == columns)
      return {read_floats(simd_, from, buffer, rows * columns), stride};
    widen_rows(simd_, from, stride, buffer, columns, rows, columns);
    return {buffer, columns};
  }

  SmallProduct::Left read_a(const kernels::Gemm& gemm) {
    const std::int64_t stride = gemm.a_strides().row;
    const Rows a = gemm.transpose_a ? read_rows(gemm.a, stride, gemm.k, gemm.m, a_.data())
                                    : read_rows(gemm.a, stride, gemm.m, gemm.k, a_.data());
    return gemm.transpose_a ? SmallProduct::Left{a.data, 1, a.stride} : SmallProduct::Left{a.data, a.stride, 1};
  }

  const float* read_b(const kernels::Gemm& gemm) {
    const std::int64_t stride = gemm.b_strides().row;
    if (gemm.transpose_b) {
      const Rows stored = read_rows(gemm.b, stride, gemm.n, gemm.k, stored_b_.data());
      transpose_floats(simd_, stored.data, stored.stride, b_.data(), padded_n_, gemm.n, gemm.k);
      return b_.data();
    }
    if (stride == gemm.n && padded_n_ == gemm.n) return read_floats(simd_, gemm.b, b_.data(), gemm.k * gemm.n);
    widen_rows(simd_, gemm.b, stride, b_.data(), padded_n_, gemm.k, gemm.n);
    return b_.data();
  }

  Simd simd_;
  std::int64_t padded_n_;
  Floats a_;
  Floats b_;
  Floats stored_b_;
  Floats out_;
};

}  // namespace

bool has_small_matrices(const kernels::BatchedGemm& products) {
  constexpr std::int64_t floats_in_cache = 65536;
  const kernels::Gemm& gemm = products.first;
  return gemm.m * gemm.k + (gemm.m + gemm.k) * round_up(gemm.n, column_multiple) <= floats_in_cache;
}

void execute(const Team& team, const kernels::BatchedGemm& products) {
  const kernels::Gemm& gemm = products.first;
  if (gemm.m == 0 || gemm.n == 0) return;
  team.parallel_for(products.batch, gemm.m * gemm.n + (gemm.m + gemm.n) * gemm.k, [&](Range part) {
    SmallGemm product(team.simd, gemm);
    for (std::int64_t index = part.begin; index < part.end(); ++index) product.run(products[index]);
  });
}

}  // namespace ringfuse::cpu
