#include <algorithm>
#include <array>

#include <ringfuse/core/cpu/gemm.hpp>
#include <ringfuse/core/cpu/onednn.hpp>
#include <ringfuse/core/cpu/onednn_kernels.hpp>

namespace ringfuse::cpu {
namespace {

using kernels::Gemm;

class OneDnnGemm {
 public:
  OneDnnGemm(Team team, MemoryPool& scratch) : dnn_(team, scratch) {}

  void run(const Gemm& gemm) {
    // oneDNN blocks for the cache by itself. Only the fp32 sums of a 16-bit result need a bound.
    const Team& team = dnn_.team();
    const bool is_in_place = gemm.out.type == DType::fp32;
    const std::int64_t in_cache = std::max<std::int64_t>(256, std::int64_t{128 * 1024} * team.threads / gemm.n);
    const std::int64_t band = is_in_place ? gemm.m : std::min(gemm.m, round_up(in_cache, 64));
    const auto buffer = dnn_.scratch(is_in_place ? 0 : band * gemm.n, DType::fp32);
    auto* sums = static_cast<float*>(is_in_place ? gemm.out.data : buffer.get());
    for_each_piece({0, gemm.m}, band, [&](Range rows) {
      const Operand a = gemm.a + rows.begin * (gemm.transpose_a ? 1 : gemm.a_strides().row);
      dnn_.run(matmul_for(gemm, rows.size),
               {{DNNL_ARG_SRC, a.data}, {DNNL_ARG_WEIGHTS, gemm.b.data}, {DNNL_ARG_DST, sums}});
      team.parallel_for(rows.size, gemm.n, [&](Range part) {
        finish_sums(team.simd, gemm, sums + part.begin * gemm.n, gemm.n, {rows.begin + part.begin, part.size},
                    {0, gemm.n});
      });
    });
  }

 private:
  using Key = std::array<std::int64_t, 8>;

  static dnnl::memory::desc describe(DType type, std::int64_t rows, std::int64_t columns, std::int64_t stride,
                                     bool transposed) {
    using Dims = dnnl::memory::dims;
    return {Dims{rows, columns}, OneDnn::data_type(type), transposed ? Dims{1, stride} : Dims{stride, 1}};
  }

  const Primitive& matmul_for(const Gemm& gemm, std::int64_t rows) {
    const DType type = gemm.a.type;
    const std::int64_t a_stride = gemm.a_strides().row;
    const std::int64_t b_stride = gemm.b_strides().row;
    const Key key{rows,     gemm.n,           gemm.k,           a_stride,
                  b_stride, gemm.transpose_a, gemm.transpose_b, static_cast<std::int64_t>(type)};
    return matmuls_.find_or_create(key, [&] {
      return dnn_.make<dnnl::matmul>(describe(type, rows, gemm.k, a_stride, gemm.transpose_a),
                                     describe(type, gemm.k, gemm.n, b_stride, gemm.transpose_b),
                                     describe(DType::fp32, rows, gemm.n, gemm.n, false));
    });
  }

  OneDnn dnn_;
  PlanCache<Key, Primitive> matmuls_;
};

}  // namespace

std::function<void(const Gemm&)> make_onednn_gemm(Team team, MemoryPool& scratch) {
  return [executor = std::make_shared<OneDnnGemm>(team, scratch)](const Gemm& gemm) { executor->run(gemm); };
}

}  // namespace ringfuse::cpu
