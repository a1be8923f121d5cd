#include <array>

#include <ringfuse/core/ops/convolution.hpp>
#include <ringfuse/core/ops/pooling.hpp>

#include "core/ops/pytorch/op_table.hpp"

namespace ringfuse::testing {
namespace {

PerAxis per_axis(const Arguments& arguments, const char* name, const PerAxis& otherwise = {}) {
  if (!arguments.contains(name)) return otherwise;
  const Arguments& given = arguments[name];
  return given.is_array() ? PerAxis(given.get<Shape>()) : PerAxis(given.get<std::int64_t>());
}

ops::ConvOptions conv_options(const Arguments& given) {
  return {per_axis(given, "stride", 1), per_axis(given, "padding", 0), per_axis(given, "dilation", 1),
          given.value("groups", 1), given.value("relu", false) ? ops::Activation::relu : ops::Activation::none};
}

ops::ConvTransposeOptions conv_transpose_options(const Arguments& given) {
  const ops::ConvOptions shared = conv_options(given);
  return {shared.stride, shared.padding, per_axis(given, "output_padding", 0), shared.dilation, shared.groups};
}

ops::MaxPoolOptions max_pool_options(const Arguments& given) {
  return {per_axis(given, "kernel_size"), per_axis(given, "stride"), per_axis(given, "padding", 0),
          per_axis(given, "dilation", 1), given.value("ceil_mode", false)};
}

ops::AvgPoolOptions avg_pool_options(const Arguments& given) {
  const ops::MaxPoolOptions shared = max_pool_options(given);
  return {shared.kernel_size, shared.stride, shared.padding, shared.ceil_mode, given.value("count_include_pad", true)};
}

Variable interpolate(const Inputs& in, const Arguments& given) {
  using enum ops::Interpolation;
  const std::map<std::string, ops::Interpolation> modes{{"nearest", nearest},     {"nearest-exact", nearest_exact},
                                                        {"linear", linear},       {"bilinear", bilinear},
                                                        {"trilinear", trilinear}, {"area", area}};
  return ops::interpolate(in[0], {per_axis(given, "size"), given.value("scale_factor", std::vector<double>()),
                                  modes.at(given.value("mode", "nearest")), given.value("align_corners", false)});
}

}  // namespace

OpTable window_ops() {
  OpTable table{{"interpolate", interpolate}};
  const auto add = [&](const std::string& name, const auto& ranks, const auto& call) {
    for (std::size_t i = 0; i < ranks.size(); ++i) {
      table[name + std::array{"", "1d", "2d", "3d"}[i]] =
          [op = ranks[i], call](const Inputs& in, const Arguments& given) { return call(op, in, given); };
    }
  };
  add("conv", std::array{ops::conv, ops::conv1d, ops::conv2d<void>, ops::conv3d},
      [](auto op, const Inputs& in, const Arguments& given) { return op(in[0], in[1], in[2], conv_options(given)); });
  add("conv_transpose",
      std::array{ops::conv_transpose, ops::conv_transpose1d, ops::conv_transpose2d, ops::conv_transpose3d},
      [](auto op, const Inputs& in, const Arguments& given) {
        return op(in[0], in[1], in[2], conv_transpose_options(given));
      });
  add("max_pool", std::array{ops::max_pool, ops::max_pool1d, ops::max_pool2d<void>, ops::max_pool3d},
      [](auto op, const Inputs& in, const Arguments& given) { return op(in[0], max_pool_options(given)); });
  add("avg_pool", std::array{ops::avg_pool, ops::avg_pool1d, ops::avg_pool2d, ops::avg_pool3d},
      [](auto op, const Inputs& in, const Arguments& given) { return op(in[0], avg_pool_options(given)); });
  add("adaptive_avg_pool",
      std::array{ops::adaptive_avg_pool, ops::adaptive_avg_pool1d, ops::adaptive_avg_pool2d, ops::adaptive_avg_pool3d},
      [](auto op, const Inputs& in, const Arguments& given) { return op(in[0], per_axis(given, "output_size")); });
  return table;
}

}  // namespace ringfuse::testing
