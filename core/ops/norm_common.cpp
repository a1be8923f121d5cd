#include <fmt/format.h>

#include <ringfuse/core/error.hpp>
#include <ringfuse/core/ops/norm_common.hpp>

namespace ringfuse::ops {

std::int64_t channels_of(std::string_view op, const Variable& x, std::initializer_list<Tensor> per_channel) {
  const std::int64_t channels = x.shape().empty() ? 0 : x.shape().back();
  for (const Tensor& each : per_channel) {
    if (channels > 0 && each.shape() == Shape{channels} && each.type() == DType::fp32) continue;
    throw Error(fmt::format("{}: got {} and {} {}, but needs [..., channels] and fp32 [channels]", op,
                            to_string(x.shape()), name_of(each.type()), to_string(each.shape())));
  }
  return channels;
}

void check_eps(std::string_view op, float eps) {
  if (!(eps >= 0)) throw Error(fmt::format("{}: eps is {}, but must be 0 or more", op, eps));
}

Tensor gradient_or_scratch(Backward& pass, std::size_t input, const Tensor& like) {
  return pass.needs_gradient(input) ? pass.gradient_for(input)
                                    : Tensor::empty(like.device(), like.shape(), like.type());
}

kernels::ChannelStats stats_in(const Tensor& stats, const Tensor& bias) {
  if (!stats) return {};
  auto* first = stats.data<float>();
  return {first, first + bias.size(), first + 2 * bias.size(), bias.data<float>()};
}

}  // namespace ringfuse::ops
