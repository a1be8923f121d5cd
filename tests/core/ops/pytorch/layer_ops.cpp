#include <ringfuse/core/ops/attention.hpp>
#include <ringfuse/core/ops/linear.hpp>
#include <ringfuse/core/ops/norm.hpp>

#include "core/ops/pytorch/op_table.hpp"

namespace ringfuse::testing {
namespace {

template <class Value>
std::optional<Value> given_in(const Arguments& arguments, const char* name) {
  if (!arguments.contains(name) || arguments[name].is_null()) return {};
  return arguments[name].get<Value>();
}

/// Both results count, with different weights.
Variable sum_and_norm(const ops::SumAndNorm& both) { return ops::add(ops::scale(both.sum, 0.5F), both.norm); }

Variable run_group_norm(const Inputs& in, const Arguments& with) {
  using enum ops::GroupNormOptions::Activation;
  const auto activation = with["activation"] == "silu" ? silu : with["activation"] == "relu" ? relu : none;
  return ops::group_norm(in[0], with["groups"], in[1], in[2], {with["eps"], activation});
}

/// The inputs are x, and then each layer's weight and bias.
Variable run_merged_linear(const Inputs& in, const Arguments& /*with*/) {
  Inputs weights;
  Inputs biases;
  for (std::size_t index = 1; index < in.size(); ++index) (index % 2 == 1 ? weights : biases).push_back(in[index]);
  return ops::merged_linear(in[0], weights, biases);
}

Variable run_rotary(const Inputs& in, const Arguments& with) {
  const ops::RotaryTables tables = ops::rotary_tables(in[1].value(), {with["first"], with["length"]}, with["scale"]);
  return ops::rotary_embedding(in[0], tables, given_in<std::int64_t>(with, "heads"));
}

Variable run_scaled_dot_product(const Inputs& in, const Arguments& with) {
  const ops::Dropout dropout{with.value("rate", 0.0F), Random(7), with.value("first_sample", 0)};
  return ops::scaled_dot_product_attention(in[0], in[1], in[2],
                                           {in[3], dropout, with.value("is_causal", false),
                                            given_in<float>(with, "scale"), with.value("enable_gqa", false)});
}

}  // namespace

OpTable layer_ops() {
  using In = const Inputs&;
  using With = const Arguments&;
  return {{"layer_norm", [](In in, With with) { return ops::layer_norm(in[0], in[1], in[2], with["eps"]); }},
          {"rms_norm", [](In in, With with) { return ops::rms_norm(in[0], in[1], with["eps"]); }},
          {"add_layer_norm",
           [](In in, With with) { return sum_and_norm(ops::add_layer_norm(in[0], in[1], in[2], in[3], with["eps"])); }},
          {"add_rms_norm",
           [](In in, With with) { return sum_and_norm(ops::add_rms_norm(in[0], in[1], in[2], with["eps"])); }},
          {"group_norm", run_group_norm},
          {"merged_linear", run_merged_linear},
          {"matmul", [](In in, With) { return ops::matmul(in[0], in[1]); }},
          {"swiglu", [](In in, With) { return in.size() == 1 ? ops::swiglu(in[0]) : ops::swiglu(in[0], in[1]); }},
          {"rotary_embedding", run_rotary},
          {"scaled_dot_product_attention", run_scaled_dot_product}};
}

}  // namespace ringfuse::testing
