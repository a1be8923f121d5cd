#include <ringfuse/core/ops/attention.hpp>
#include <ringfuse/core/ops/convolution.hpp>
#include <ringfuse/core/ops/create.hpp>
#include <ringfuse/core/ops/index.hpp>
#include <ringfuse/core/ops/linear.hpp>
#include <ringfuse/core/ops/pooling.hpp>
#include <ringfuse/core/ops/reduce.hpp>
#include <ringfuse/launch/tools/doctor/general_op_checks.hpp>

namespace ringfuse::launch {
namespace {

Variable broadcast_formulas(CheckInputs& in) {
  const Variable x = ops::transpose(in.activation({3, 40, 24}), 1, 2);
  const Variable y = in.weight({24, 1});
  return ops::where(ops::gt(x, y), ops::sin(x) * y, ops::exp(x) / (2 + y));
}

Variable reduce_axes(CheckInputs& in) {
  const Variable x = in.activation({6, 700, 10});
  return ops::mean(x, {0, 1}) + ops::sum(ops::var(x, 1), 0) + ops::mean(ops::amax(x, -1)) + ops::logsumexp(x);
}

Variable copy_views(CheckInputs& in) {
  const Variable x = in.activation({2, 40, 36});
  const Variable joined = ops::cat({ops::flip(x, 1), ops::slice(x, 2, 1, 36, 2)}, 2);
  return ops::transpose(ops::pad(joined, {2, 3, 1, 0}, ops::PadMode::reflect), 1, 2);
}

Variable look_up(CheckInputs& in) {
  const Variable x = in.activation({5, 30, 8});
  return ops::gather(x, 1, Variable(in.ids({5, 50, 8}, 30))) + ops::index_select(x, 1, Variable(in.ids({50}, 30)));
}

Variable attend_with_mask(CheckInputs& in) {
  const Variable query = in.activation({2, 4, 20, 16});
  const Variable key = in.activation({2, 2, 28, 16});
  const Variable mask = ops::lt(ops::arange(query.device(), 28), 25);
  return ops::scaled_dot_product_attention(query, key, key, {.attn_mask = mask, .enable_gqa = true});
}

Variable llama_layers(CheckInputs& in) {
  const Variable x = ops::rms_norm(in.activation({2, 30, 64}), in.weight({64}));
  return ops::swiglu(ops::rotary_embedding(x, ops::rotary_tables(in.values({8}), {0, 30}), 3));
}

Variable normalize_groups(CheckInputs& in) {
  return ops::group_norm(in.activation({3, 20, 20, 16}), 4, in.weight({16}), in.weight({16}),
                         {.activation = ops::GroupNormOptions::Activation::silu});
}

Variable convolve_volumes(CheckInputs& in) {
  return ops::conv3d(in.activation({2, 6, 6, 6, 8}), in.weight({16, 3, 3, 3, 8}), in.weight({16}), {.padding = 1});
}

Variable convolve_transposed(CheckInputs& in) {
  return ops::conv_transpose2d(in.activation({2, 6, 6, 16}), in.weight({16, 2, 2, 8}), in.weight({8}), {.stride = 2});
}

Variable resample(CheckInputs& in) {
  const Variable pooled = ops::max_pool(in.activation({2, 7, 8, 9, 8}), {.kernel_size = 2, .ceil_mode = true});
  const Variable larger = ops::interpolate(pooled, {.scale_factor = {2}, .mode = ops::Interpolation::linear});
  return ops::avg_pool(larger, {.kernel_size = 3, .stride = 2});
}

}  // namespace

std::vector<KernelCheck> general_op_checks() {
  return {op_check("broadcasting", broadcast_formulas),
          op_check("reductions", reduce_axes),
          op_check("strided copies", copy_views),
          op_check("gather", look_up),
          op_check("masked attention", attend_with_mask),
          op_check("RMS norm, rotary embedding and SwiGLU", llama_layers),
          op_check("group norm", normalize_groups),
          op_check("3-D convolution", convolve_volumes),
          op_check("transposed convolution", convolve_transposed),
          op_check("3-D pooling and interpolation", resample)};
}

}  // namespace ringfuse::launch
