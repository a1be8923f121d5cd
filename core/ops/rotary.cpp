#include <fmt/format.h>

#include <ringfuse/core/device.hpp>
#include <ringfuse/core/error.hpp>
#include <ringfuse/core/kernels/kernel.hpp>
#include <ringfuse/core/ops/attention.hpp>

namespace ringfuse::ops {
namespace {

/// Returns the number of heads to rotate.
std::int64_t checked_rotary_heads(const Shape& x, const RotaryTables& tables, std::optional<std::int64_t> heads) {
  const Shape& table = tables.cos.shape();
  if (table.size() != 2 || table[1] < 1 || tables.sin.shape() != table || tables.cos.type() != DType::fp32 ||
      tables.sin.type() != DType::fp32) {
    throw Error(fmt::format(
        "rotary_embedding: the tables are {} {} and {} {}, but must both be fp32 [length, head_size / 2]",
        name_of(tables.cos.type()), to_string(table), name_of(tables.sin.type()), to_string(tables.sin.shape())));
  }
  const std::int64_t head_size = 2 * table[1];
  if (x.size() < 2 || x[x.size() - 2] != table[0] ||
      (heads ? *heads < 0 || *heads > x.back() / head_size : x.back() % head_size != 0)) {
    throw Error(fmt::format(
        "rotary_embedding: got {} and tables of {}, but needs [..., {}, width], with {} heads of {} in a row",
        to_string(x), to_string(table), table[0], heads ? fmt::format("{}", *heads) : "whole", head_size));
  }
  return heads.value_or(x.back() / head_size);
}

}  // namespace

RotaryTables rotary_tables(const Tensor& inverse_frequencies, Range positions, float scale) {
  if (inverse_frequencies.type() != DType::fp32 || inverse_frequencies.shape().size() != 1 || positions.size < 0) {
    throw Error(
        fmt::format("rotary_tables: got {} {} for {} positions, but needs fp32 [head_size / 2] and 0 positions or more",
                    name_of(inverse_frequencies.type()), to_string(inverse_frequencies.shape()), positions.size));
  }
  const Shape shape{positions.size, inverse_frequencies.size()};
  RotaryTables tables{Tensor::empty(inverse_frequencies.device(), shape),
                      Tensor::empty(inverse_frequencies.device(), shape)};
  tables.cos.stream().launch(kernels::RotaryAngles{positions.begin, shape[0], shape[1],
                                                   inverse_frequencies.data<float>(), scale, tables.cos.data<float>(),
                                                   tables.sin.data<float>()});
  return tables;
}

Variable rotary_embedding(const Variable& x, const RotaryTables& tables, std::optional<std::int64_t> heads) {
  const std::int64_t rotated = checked_rotary_heads(x.shape(), tables, heads);
  const auto rotate = [tables, rotated](const Tensor& in, const Tensor& out, float direction) {
    const Shape& shape = out.shape();
    const Shape& table = tables.cos.shape();
    out.stream().launch(kernels::Rotary{in.operand(), out.operand(), element_count({shape.begin(), shape.end() - 1}),
                                        shape.back(), table[0], rotated, table[1], tables.cos.data<float>(),
                                        tables.sin.data<float>(), direction});
  };
  const Tensor y = Tensor::empty(x.device(), x.shape(), is_floating(x.type()) ? x.type() : DType::fp32);
  rotate(x.value(), y, 1);
  return Variable::result(y, {x}, [rotate](Backward& pass) { rotate(pass.upstream(), pass.gradient_for(0), -1); });
}

}  // namespace ringfuse::ops
