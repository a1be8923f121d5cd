#include <algorithm>

#include <fmt/format.h>

#include <ringfuse/core/device.hpp>
#include <ringfuse/core/error.hpp>
#include <ringfuse/core/kernels/kernel.hpp>
#include <ringfuse/core/ops/create.hpp>
#include <ringfuse/core/ops/formula_op.hpp>
#include <ringfuse/core/ops/index.hpp>

namespace ringfuse::ops {
namespace {

/// The tensor as [outer, along, inner], where `along` is `dim`.
StridedTensor around_dim(const StridedTensor& tensor, std::int64_t dim) {
  const Shape& shape = tensor.shape;
  return tensor.reshape({element_count(Shape(shape.begin(), shape.begin() + dim)), shape[dim],
                         element_count(Shape(shape.begin() + dim + 1, shape.end()))});
}

kernels::Axes axes_of(const Shape& three) { return {three[0], three[1], three[2]}; }

/// int32 indices into dimension `dim` of a table, and the kernels that use them.
class IndexedDim {
 public:
  IndexedDim(const Variable& index, std::int64_t dim) : shape_(index.shape()), dim_(dim) {
    indices_ = around_dim(index.to(DType::int32).strided(), dim);
  }

  Tensor gather(const StridedTensor& table) const {
    const StridedTensor from = around_dim(table, dim_);
    Tensor out = Tensor::empty(table.device(), shape_, table.type());
    out.stream().launch(kernels::Gather{into(from.shape[1]), from.operand(), axes_of(from.strides), out.operand()});
    return out;
  }

  void scatter_add(const Tensor& source, const Tensor& table, bool marks_invalid) const {
    if (table.size() == 0) return;
    table.stream().launch(
        kernels::ScatterAdd{into(table.shape()[dim_]), source.operand(), table.data<float>(), marks_invalid});
  }

 private:
  kernels::Indices into(std::int64_t limit) const {
    return {static_cast<const std::int32_t*>(indices_.operand().data), axes_of(indices_.shape),
            axes_of(indices_.strides), limit};
  }

  Shape shape_;
  std::int64_t dim_;
  StridedTensor indices_;
};

void check_index_type(std::string_view op, const Variable& index, const Variable& x) {
  if (&index.device() != &x.device()) throw Error(fmt::format("{}: the index is on another device", op));
  if (x.type() > DType::int32) throw Error(fmt::format("{}: ops take no tensors of type {}", op, name_of(x.type())));
  if (index.type() == DType::int32 || index.type() == DType::uint8) return;
  throw Error(fmt::format("{}: the index is {}, but must be int32 or uint8. Convert it with to(DType::int32)", op,
                          name_of(index.type())));
}

/// The leading part of `x` that has the sizes of `index`, in all dimensions but `skipped`.
Variable part_under_index(std::string_view op, const Variable& x, const Variable& index, std::int64_t skipped) {
  const Shape& sizes = index.shape();
  Variable part = x;
  bool fits = sizes.size() == x.shape().size();
  for (std::int64_t dim = 0; fits && dim < std::ssize(sizes); ++dim) {
    if (dim == skipped || sizes[dim] == x.shape()[dim]) continue;
    fits = sizes[dim] < x.shape()[dim];
    part = slice(part, dim, 0, sizes[dim]);
  }
  if (fits) return part;
  throw Error(fmt::format("{}: the index {} does not fit {}. It must have as many dimensions, and be no larger{}", op,
                          to_string(sizes), to_string(x.shape()), skipped < 0 ? "" : " except along dim"));
}

Variable gathered(const Variable& table, std::int64_t dim, const Variable& index) {
  const IndexedDim indexed(index, dim);
  return Variable::result(indexed.gather(table.strided()), {table, index}, [indexed](Backward& pass) {
    indexed.scatter_add(pass.upstream(), pass.gradient_to_add_to(0), /*marks_invalid=*/false);
  });
}

Variable triangle(std::string_view op, const Variable& x, std::int64_t diagonal, bool is_lower) {
  const Shape& shape = x.shape();
  if (shape.size() < 2)
    throw Error(fmt::format("{}: got the shape {}, but needs two dimensions or more", op, to_string(shape)));
  const std::int64_t rows = shape[shape.size() - 2];
  const std::int64_t first = std::clamp(diagonal, -rows, shape.back());
  const Variable on_diagonal = unsqueeze(arange(x.device(), first, first + rows), 1);
  const Variable column = arange(x.device(), shape.back());
  return where(is_lower ? le(column, on_diagonal) : ge(column, on_diagonal), x, 0);
}

}  // namespace

Variable gather(const Variable& x, std::int64_t dim, const Variable& index) {
  check_index_type("gather", index, x);
  dim = checked_dim("gather", x.shape(), dim);
  return gathered(part_under_index("gather", x, index, dim), dim, index);
}

Variable index_select(const Variable& x, std::int64_t dim, const Variable& index) {
  check_index_type("index_select", index, x);
  dim = checked_dim("index_select", x.shape(), dim);
  if (index.shape().size() > 1) {
    throw Error(fmt::format("index_select: the index into {} is {}, but must have one dimension", to_string(x.shape()),
                            to_string(index.shape())));
  }
  Shape shape = x.shape();
  Shape along(shape.size(), 1);
  shape[dim] = along[dim] = index.size();
  return gathered(x, dim, expand(reshape(index, along), shape));
}

Variable scatter_add(const Variable& x, std::int64_t dim, const Variable& index, const Variable& source) {
  check_index_type("scatter_add", index, x);
  check_index_type("scatter_add", index, source);
  dim = checked_dim("scatter_add", x.shape(), dim);
  const Variable terms = part_under_index("scatter_add", source, index, -1);
  const Variable start = part_under_index("scatter_add", x, index, dim);
  if (start.size() == 0 && index.size() > 0) {
    throw Error(fmt::format("scatter_add: dimension {} of {} is empty, so the index {} has nowhere to point", dim,
                            to_string(x.shape()), to_string(index.shape())));
  }
  const auto under_index = [shape = start.shape()](StridedTensor whole) {
    for (std::int64_t each = 0; each < whole.rank(); ++each) whole = whole.slice({each, 0, shape[each]});
    return whole;
  };
  const IndexedDim indexed(index, dim);
  const Tensor result = Tensor::empty(x.device(), x.shape());
  StridedTensor(result).copy_from(x.strided());
  const StridedTensor changed = under_index(result);
  const Tensor sums = changed.dense();
  indexed.scatter_add(terms.value(), sums, /*marks_invalid=*/true);
  if (!changed.is_tensor()) changed.copy_from(sums);
  return Variable::result(result, {x, terms, index}, [=](Backward& pass) {
    pass.pass_on(0, pass.upstream());
    if (pass.needs_gradient(1)) pass.pass_on(1, indexed.gather(under_index(pass.upstream())));
  });
}

Variable one_hot(const Variable& labels, std::int64_t classes) {
  check_index_type("one_hot", labels, labels);
  constexpr std::int64_t most = 1 << 24;  // The kernel compares them as floats.
  if (classes < 1 || classes > most)
    throw Error(fmt::format("one_hot: the number of classes is {}, but must be from 1 to {}", classes, most));
  return binary_op("one_hot", {kernels::Function::one_hot, {static_cast<double>(classes)}}, unsqueeze(labels, -1),
                   arange(labels.device(), classes), DType::fp32);
}

Variable tril(const Variable& x, std::int64_t diagonal) { return triangle("tril", x, diagonal, true); }
Variable triu(const Variable& x, std::int64_t diagonal) { return triangle("triu", x, diagonal, false); }

}  // namespace ringfuse::ops
