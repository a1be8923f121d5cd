#include <algorithm>

#include <ringfuse/core/cpu/dense.hpp>
#include <ringfuse/core/cpu/direct_convolution.hpp>
#include <ringfuse/core/cpu/executors.hpp>
#include <ringfuse/core/cpu/gemm.hpp>
#include <ringfuse/core/cpu/unfolded_convolution.hpp>
#include <ringfuse/core/cpu/winograd.hpp>

namespace ringfuse::cpu {
namespace {

using kernels::Convolution;
using kernels::Gemm;

bool is_pointwise(const Convolution& conv) {
  return conv.groups == 1 && conv.images.taps() == 1 &&
         std::ranges::all_of(conv.axes(), &kernels::WindowAxis::is_plain);
}

/// A pointwise convolution is a linear layer on the pixels.
Gemm as_gemm(const Convolution& conv) {
  const std::int64_t pixels = conv.images.batch * conv.images.out_pixels();
  const std::int64_t channels = conv.images.channels;
  if (conv.pass == Convolution::Pass::weight_gradient)
    return {conv.output, conv.input, conv.weight, conv.filters, channels, pixels, /*transpose_a=*/true};
  if (conv.pass == Convolution::Pass::input_gradient)
    return {conv.output, conv.weight, conv.input, pixels, channels, conv.filters, false, false, conv.bias};
  return {conv.input,
          conv.weight,
          conv.output,
          pixels,
          conv.filters,
          channels,
          /*transpose_a=*/false,
          /*transpose_b=*/true,
          conv.bias,
          conv.relu ? Gemm::Activation::relu : Gemm::Activation::none};
}

}  // namespace

DenseExecutor::DenseExecutor(Team team, MemoryPool& scratch)
    : team_(team),
      scratch_(scratch),
      has_amx_(team.multiplies_bf16() && onednn_has_amx()),
      onednn_gemm_(make_onednn_gemm(team, scratch)),
      onednn_convolution_(make_onednn_convolution(team, scratch)) {}

void DenseExecutor::run(const Gemm& gemm) {
  if (suits_amx(gemm.a.type) && std::min({gemm.m, gemm.n, gemm.k}) > 0) return onednn_gemm_(gemm);
  execute(team_, scratch_, gemm);
}

void DenseExecutor::run(const kernels::BatchedGemm& products) {
  if (has_small_matrices(products)) return execute(team_, products);
  for (std::int64_t index = 0; index < products.batch; ++index) run(products[index]);
}

void DenseExecutor::run(const Convolution& conv) {
  if (suits_amx((conv.pass == Convolution::Pass::forward ? conv.input : conv.output).type))
    return onednn_convolution_(conv);
  if (is_pointwise(conv)) {
    run(as_gemm(conv));
  } else if (suits_winograd(team_.simd, conv)) {
    convolve_by_winograd(team_, scratch_, conv);
  } else if (suits_direct_convolution(team_.simd, conv)) {
    convolve_directly(team_, conv);
  } else if (suits_unfolding(team_.simd, conv)) {
    convolve_unfolded(team_, scratch_, conv);
  } else {
    return onednn_convolution_(conv);
  }
  if (conv.pass == Convolution::Pass::weight_gradient && conv.bias)
    execute(team_,
            kernels::ColumnSum{conv.output, conv.bias, conv.images.batch * conv.images.out_pixels(), conv.filters});
}

}  // namespace ringfuse::cpu
