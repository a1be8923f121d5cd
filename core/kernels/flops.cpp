#include <cmath>

#include <ringfuse/core/kernels/kernel.hpp>

namespace ringfuse::kernels {
namespace {

double product(std::initializer_list<std::int64_t> factors) {
  double result = 1;
  for (const std::int64_t factor : factors) result *= static_cast<double>(factor);
  return result;
}

double count(const Gemm& gemm) { return std::round(product({2, gemm.m, gemm.n, gemm.k}) * gemm.unpadded_fraction); }

double count(const BatchedGemm& each) { return static_cast<double>(each.batch) * count(each.first); }

double count(const Convolution& conv) { return conv.flops(); }

double count(const Attention& each) {
  return product({2, each.batch, each.width(), each.length, each.is_causal ? each.length + 1 : 2 * each.length});
}
double count(const AttentionGradient& gradient) { return 2 * count(gradient.forward); }

double count(const Lstm& lstm) { return product({8, lstm.batch, lstm.length - 1, lstm.width, lstm.width}); }
double count(const LstmGradient& gradient) { return count(gradient.forward); }

double count(const InferenceLinear& linear) { return product({2, linear.rows, linear.inputs, linear.outputs}); }
double count(const CachedAttention& each) { return product({4, each.layout.width(), each.length}); }

}  // namespace

double flops_of(const Kernel& kernel) {
  const auto of_any = [](const auto& which) {
    if constexpr (requires { count(which); }) return count(which);
    return 0.0;
  };
  return std::visit(of_any, kernel.which());
}

}  // namespace ringfuse::kernels
