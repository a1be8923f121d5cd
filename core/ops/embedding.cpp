#include <fmt/format.h>

#include <ringfuse/core/autocast.hpp>
#include <ringfuse/core/device.hpp>
#include <ringfuse/core/error.hpp>
#include <ringfuse/core/kernels/kernel.hpp>
#include <ringfuse/core/ops/embedding.hpp>

namespace ringfuse::ops {

Variable embedding(const Tensor& ids, const Variable& table, const Variable& positions) {
  const Shape& rows = positions.shape();
  if (ids.type() != DType::int32 || ids.shape().size() != 2 || table.shape().size() != 2 ||
      (positions && (rows.size() != 2 || rows[0] < ids.shape()[1] || rows[1] != table.shape()[1]))) {
    throw Error(
        fmt::format("embedding: got {} {}, {} and {}, but needs int32 [batch, length], [vocabulary, width] and [length "
                    "or more, width]",
                    name_of(ids.type()), to_string(ids.shape()), to_string(table.shape()), to_string(rows)));
  }
  const std::int64_t batch = ids.shape()[0];
  const std::int64_t length = ids.shape()[1];
  const kernels::Lookup lookup{ids.data<std::int32_t>(), ids.size(), table.shape()[0], table.shape()[1]};
  const Tensor y =
      Tensor::empty(ids.device(), {batch, length, lookup.width}, Autocast::type_for(Op::embedding, {table.type()}));
  y.stream().launch(
      kernels::Embedding{lookup, table.value().operand(), y.operand(), positions.value().operand(), length});

  return Variable::result(y, {table, positions}, [=](Backward& pass) {
    const kernels::Operand dy = pass.upstream().operand();
    if (pass.needs_gradient(0))
      ids.stream().launch(kernels::EmbeddingGradient{lookup, dy, pass.gradient_to_add_to(0).data<float>()});
    if (!pass.needs_gradient(1)) return;
    const Tensor grad_positions = pass.gradient_for(1);
    ids.stream().launch(kernels::ColumnSum{dy, grad_positions.operand(), batch, length * lookup.width});
    grad_positions.rows({length, grad_positions.shape()[0] - length}).zero();
  });
}

}  // namespace ringfuse::ops
