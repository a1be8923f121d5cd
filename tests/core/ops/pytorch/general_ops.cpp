#include <algorithm>
#include <optional>

#include <ringfuse/core/ops/create.hpp>
#include <ringfuse/core/ops/elementwise.hpp>
#include <ringfuse/core/ops/index.hpp>
#include <ringfuse/core/ops/loss.hpp>
#include <ringfuse/core/ops/reduce.hpp>

#include "core/ops/pytorch/op_table.hpp"

namespace ringfuse::testing {
namespace {

/// Infinities and NaN come as strings.
double number_in(const Arguments& given) {
  return given.is_string() ? std::stod(given.get<std::string>()) : given.get<double>();
}

std::optional<double> optional_number(const Arguments& given) {
  return given.is_null() ? std::nullopt : std::optional(number_in(given));
}

/// An absent variable stands for the argument `number`.
ops::Argument or_number(const Variable& variable, const Arguments& arguments) {
  if (variable) return variable;
  const Arguments& number = arguments["number"];
  return number.is_number_integer() ? ops::Argument(number.get<std::int64_t>()) : ops::Argument(number_in(number));
}

std::optional<std::int64_t> optional_dim(const Arguments& given) {
  return given.is_null() ? std::nullopt : std::optional(given.get<std::int64_t>());
}

Shape list_in(const Arguments& given) { return given.get<Shape>(); }

DType general_type(const Arguments& name) { return *std::ranges::find(all_types, name.get<std::string>(), name_of); }

}  // namespace

// NOLINTBEGIN(bugprone-macro-parentheses)
#define RINGFUSE_OP(name, ...) \
  table[name] = [](const Inputs& in, [[maybe_unused]] const Arguments& a) { return __VA_ARGS__; }
// NOLINTEND(bugprone-macro-parentheses)

OpTable general_ops() {
  using namespace ops;  // NOLINT(google-build-using-namespace): it names them all.
  OpTable table;
  const std::map<std::string, Variable (*)(const Variable&)> unary{{"neg", neg},
                                                                   {"abs", ops::abs},
                                                                   {"sign", sign},
                                                                   {"floor", ops::floor},
                                                                   {"ceil", ops::ceil},
                                                                   {"round", ops::round},
                                                                   {"sqrt", ops::sqrt},
                                                                   {"rsqrt", rsqrt},
                                                                   {"square", square},
                                                                   {"reciprocal", reciprocal},
                                                                   {"exp", ops::exp},
                                                                   {"expm1", ops::expm1},
                                                                   {"log", ops::log},
                                                                   {"log1p", ops::log1p},
                                                                   {"sin", ops::sin},
                                                                   {"cos", ops::cos},
                                                                   {"erf", ops::erf},
                                                                   {"tanh", ops::tanh},
                                                                   {"sigmoid", sigmoid},
                                                                   {"relu", relu},
                                                                   {"silu", silu},
                                                                   {"isnan", ops::isnan},
                                                                   {"isfinite", ops::isfinite},
                                                                   {"logical_not", logical_not},
                                                                   {"detach", detach},
                                                                   {"zeros_like", zeros_like},
                                                                   {"ones_like", ones_like}};
  for (const auto& [name, op] : unary) table[name] = [f = op](const Inputs& in, const Arguments&) { return f(in[0]); };

  const std::map<std::string, Variable (*)(const Argument&, const Argument&)> binary{{"add", operator+ },
                                                                                      {"subtract", operator- },
                                                                                       {"multiply", operator* },
                                                                                        {"divide", operator/ },
                                                                                         {"pow", ops::pow},
                                                                                         {"maximum", maximum},
                                                                                         {"minimum", minimum},
                                                                                         {"remainder", ops::remainder},
                                                                                         {"eq", eq},
                                                                                         {"ne", ne},
                                                                                         {"lt", lt},
                                                                                         {"le", le},
                                                                                         {"gt", gt},
                                                                                         {"ge", ge},
                                                                                         {"logical_and", logical_and},
                                                                                         {"logical_or", logical_or}};
  for (const auto& [name, op] : binary)
    table[name] = [f = op](const Inputs& in, const Arguments& a) {
      return f(or_number(in[0], a), or_number(in[1], a));
    };

  const std::map<std::string, Variable (*)(const Variable&, const Dims&, bool)> reductions{
      {"sum", sum}, {"mean", mean}, {"logsumexp", logsumexp}, {"amax", amax}, {"amin", amin}};
  for (const auto& [name, op] : reductions)
    table[name] = [f = op](const Inputs& in, const Arguments& a) { return f(in[0], list_in(a["dim"]), a["keepdim"]); };

  RINGFUSE_OP("to", in[0].to(general_type(a["dtype"])));
  RINGFUSE_OP("gelu", a["approximate"] == "tanh" ? gelu(in[0]) : gelu_erf(in[0]));
  RINGFUSE_OP("leaky_relu", leaky_relu(in[0], a["negative_slope"]));
  RINGFUSE_OP("elu", elu(in[0], a["alpha"]));
  RINGFUSE_OP("softplus", softplus(in[0], a["beta"]));
  RINGFUSE_OP("clamp", clamp(in[0], optional_number(a["min"]), optional_number(a["max"])));
  RINGFUSE_OP("nan_to_num", nan_to_num(in[0], a["nan"], optional_number(a["posinf"]), optional_number(a["neginf"])));
  RINGFUSE_OP("where", where(in[0], or_number(in[1], a), or_number(in[2], a)));
  RINGFUSE_OP("masked_fill", masked_fill(in[0], in[1], number_in(a["value"])));

  RINGFUSE_OP("var", var(in[0], list_in(a["dim"]), a["keepdim"], a["correction"]));
  RINGFUSE_OP("std", ops::std(in[0], list_in(a["dim"]), a["keepdim"], a["correction"]));
  RINGFUSE_OP("argmax", argmax(in[0], optional_dim(a["dim"]), a["keepdim"]));
  RINGFUSE_OP("argmin", argmin(in[0], optional_dim(a["dim"]), a["keepdim"]));
  RINGFUSE_OP("softmax", softmax(in[0], a["dim"]));
  RINGFUSE_OP("log_softmax", log_softmax(in[0], a["dim"]));

  RINGFUSE_OP("slice", slice(in[0], a["dim"], a["start"], a["end"], a["step"]));
  RINGFUSE_OP("narrow", narrow(in[0], a["dim"], a["start"], a["length"]));
  RINGFUSE_OP("select", ops::select(in[0], a["dim"], a["index"]));
  RINGFUSE_OP("permute", permute(in[0], list_in(a["order"])));
  RINGFUSE_OP("transpose", transpose(in[0], a["dim0"], a["dim1"]));
  RINGFUSE_OP("expand", expand(in[0], list_in(a["shape"])));
  RINGFUSE_OP("squeeze", squeeze(in[0], a["dim"]));
  RINGFUSE_OP("unsqueeze", unsqueeze(in[0], a["dim"]));
  RINGFUSE_OP("reshape", reshape(in[0], list_in(a["shape"])));
  RINGFUSE_OP("chunk", chunk(in[0], a["chunks"], a["dim"]).at(a["part"]));
  RINGFUSE_OP("split", split(in[0], list_in(a["sizes"]), a["dim"]).at(a["part"]));
  RINGFUSE_OP("cat", cat(in, a["dim"]));
  RINGFUSE_OP("stack", stack(in, a["dim"]));
  RINGFUSE_OP("flip", flip(in[0], list_in(a["dims"])));
  RINGFUSE_OP("roll", roll(in[0], a["shifts"], a["dims"]));
  RINGFUSE_OP("pad", pad(in[0], list_in(a["padding"]), static_cast<PadMode>(a["mode"].get<int>()), a["value"]));

  RINGFUSE_OP("gather", gather(in[0], a["dim"], in[1]));
  RINGFUSE_OP("index_select", index_select(in[0], a["dim"], in[1]));
  RINGFUSE_OP("scatter_add", scatter_add(in[0], a["dim"], in[1], in[2]));
  RINGFUSE_OP("one_hot", one_hot(in[0], a["classes"]));
  RINGFUSE_OP("tril", tril(in[0], a["diagonal"]));
  RINGFUSE_OP("triu", triu(in[0], a["diagonal"]));
  RINGFUSE_OP("full", full(in[0].device(), list_in(a["shape"]), a["value"], general_type(a["dtype"])));
  RINGFUSE_OP("arange", arange(in[0].device(), a["start"], a["end"], a["step"]));

  RINGFUSE_OP("cross_entropy_per_sample",
              cross_entropy_per_sample(in[0], in[1].value(), a["smoothing"], a["ignore_index"]));
  RINGFUSE_OP("binary_cross_entropy_with_logits",
              binary_cross_entropy_with_logits(in[0], in[1], static_cast<Reduction>(a["reduction"].get<int>())));
  return table;
}

#undef RINGFUSE_OP

}  // namespace ringfuse::testing
