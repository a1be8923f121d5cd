#include <algorithm>
#include <numeric>

#include <fmt/format.h>

#include <ringfuse/core/error.hpp>
#include <ringfuse/core/ops/formula_op.hpp>
#include <ringfuse/core/ops/view.hpp>

namespace ringfuse::ops {
namespace {

Variable slice_view(const Variable& x, const Slice& part, bool drops_dim = false) {
  StridedTensor view = x.strided().slice(part);
  Shape shape = view.shape;
  if (drops_dim) {
    view.shape.erase(view.shape.begin() + part.dim);
    view.strides.erase(view.strides.begin() + part.dim);
  }
  return Variable::view_of(x, std::move(view), [part, shape = std::move(shape)](Backward& pass) {
    pass.pass_on_slice(0, part, pass.upstream().reshape(shape));
  });
}

/// `shape` with its -1 worked out. Sizes of 0 are left out of both products if `shape` has one.
Shape inferred_shape(const Shape& from, Shape shape) {
  const auto refusal = [&, given = shape] {
    return Error(fmt::format("reshape: cannot reshape {} to {}", to_string(from), to_string(given)));
  };
  const auto unknown = std::ranges::find(shape, -1);
  if (unknown != shape.end()) *unknown = 1;
  if (std::ranges::any_of(shape, [](std::int64_t size) { return size < 0; })) throw refusal();
  if (unknown != shape.end()) {
    const auto count = [is_empty = element_count(shape) == 0](Shape sizes) {
      if (is_empty) std::erase(sizes, 0);
      return element_count(sizes);
    };
    if (count(from) % count(shape) != 0) throw refusal();
    *unknown = count(from) / count(shape);
  }
  if (element_count(shape) != element_count(from)) throw refusal();
  return shape;
}

}  // namespace

Variable slice(const Variable& x, std::int64_t dim, std::int64_t start, std::int64_t end, std::int64_t step) {
  dim = checked_dim("slice", x.shape(), dim);
  if (step < 1) throw Error(fmt::format("slice: the step is {}, but must be positive. Use flip to reverse", step));
  const std::int64_t size = x.shape()[dim];
  const auto clipped = [size](std::int64_t index) {
    return std::clamp<std::int64_t>(index < 0 ? index + size : index, 0, size);
  };
  const std::int64_t length = clipped(end) - clipped(start);
  return slice_view(x, {dim, clipped(start), length > 0 ? (length - 1) / step + 1 : 0, step});
}

Variable narrow(const Variable& x, std::int64_t dim, std::int64_t start, std::int64_t length) {
  dim = checked_dim("narrow", x.shape(), dim);
  const std::int64_t size = x.shape()[dim];
  const std::int64_t first = start < 0 ? start + size : start;
  if (first < 0 || length < 0 || length > size - first) {
    throw Error(fmt::format("narrow: {} indices from {} do not fit in dimension {} of {}", length, start, dim,
                            to_string(x.shape())));
  }
  return slice_view(x, {dim, first, length});
}

Variable select(const Variable& x, std::int64_t dim, std::int64_t index) {
  dim = checked_dim("select", x.shape(), dim);
  const std::int64_t size = x.shape()[dim];
  if (index < -size || index >= size)
    throw Error(
        fmt::format("select: index {} is out of range for dimension {} of {}", index, dim, to_string(x.shape())));
  return slice_view(x, {dim, index < 0 ? index + size : index, 1}, /*drops_dim=*/true);
}

Variable permute(const Variable& x, const Dims& order) {
  Shape dims = order.values;
  Shape inverse(x.shape().size(), -1);
  for (std::size_t i = 0; i < dims.size(); ++i) {
    dims[i] = checked_dim("permute", x.shape(), dims[i]);
    inverse[dims[i]] = static_cast<std::int64_t>(i);
  }
  if (dims.size() != inverse.size() || std::ranges::count(inverse, -1) > 0) {
    throw Error(fmt::format("permute: the order {} must name each dimension of {} once", to_string(order.values),
                            to_string(x.shape())));
  }
  return Variable::view_of(x, x.strided().permute(dims), [inverse = std::move(inverse)](Backward& pass) {
    const StridedTensor gradient = StridedTensor(pass.upstream()).permute(inverse);
    if (gradient.is_tensor()) return pass.pass_on(0, gradient.dense());
    StridedTensor(pass.gradient_for(0)).copy_from(gradient);
  });
}

Variable transpose(const Variable& x, std::int64_t first, std::int64_t second) {
  Shape order(x.shape().size());
  std::iota(order.begin(), order.end(), 0);
  std::swap(order[checked_dim("transpose", x.shape(), first)], order[checked_dim("transpose", x.shape(), second)]);
  return permute(x, order);
}

Variable expand(const Variable& x, const Shape& shape) {
  Shape target = shape;
  const std::int64_t added = std::ssize(shape) - std::ssize(x.shape());
  bool fits = added >= 0;
  for (std::int64_t dim = 0; fits && dim < std::ssize(shape); ++dim) {
    const std::int64_t size = dim < added ? 1 : x.shape()[dim - added];
    if (dim >= added && shape[dim] == -1) target[dim] = size;
    fits = target[dim] >= 0 && (size == 1 || size == target[dim]);
  }
  if (!fits) {
    throw Error(fmt::format("expand: cannot expand {} to {}. Only dimensions of size 1 can grow", to_string(x.shape()),
                            to_string(shape)));
  }
  return Variable::view_of(x, x.strided().expand(target),
                           [size = x.size()](Backward& pass) { pass_on_upstream(pass, 0, size); });
}

Variable squeeze(const Variable& x, std::int64_t dim) {
  dim = checked_dim("squeeze", x.shape(), dim);
  Shape shape = x.shape();
  if (shape[dim] == 1) shape.erase(shape.begin() + dim);
  return reshape(x, shape);
}

Variable unsqueeze(const Variable& x, std::int64_t dim) {
  dim = checked_dim("unsqueeze", x.shape(), dim, 1);
  Shape shape = x.shape();
  shape.insert(shape.begin() + dim, 1);
  return reshape(x, shape);
}

Variable reshape(const Variable& x, const Shape& shape) {
  const StridedTensor source = x.strided();
  const Shape target = inferred_shape(x.shape(), shape);
  const auto pass_on = [](Backward& pass) { pass.pass_on(0, pass.upstream()); };
  if (std::optional<StridedTensor> view = source.view_as(target))
    return Variable::view_of(x, *std::move(view), pass_on);
  return Variable::result(x.value().reshape(target), {x}, pass_on);
}

std::vector<Variable> chunk(const Variable& x, std::int64_t chunks, std::int64_t dim) {
  const std::int64_t size = x.shape()[checked_dim("chunk", x.shape(), dim)];
  if (chunks < 1) throw Error(fmt::format("chunk: the number of chunks is {}, but must be positive", chunks));
  return size == 0 ? split(x, Shape(chunks, 0), dim) : split(x, (size - 1) / chunks + 1, dim);
}

std::vector<Variable> split(const Variable& x, std::int64_t size, std::int64_t dim) {
  const std::int64_t whole = x.shape()[checked_dim("split", x.shape(), dim)];
  if (whole == 0 && size >= 0) return {x};
  if (size < 1) throw Error(fmt::format("split: the size of a part is {}, but must be positive", size));
  Shape sizes(whole / size, size);
  if (whole % size != 0) sizes.push_back(whole % size);
  return split(x, sizes, dim);
}

std::vector<Variable> split(const Variable& x, const Shape& sizes, std::int64_t dim) {
  dim = checked_dim("split", x.shape(), dim);
  const std::int64_t whole = x.shape()[dim];
  std::vector<Variable> parts;
  std::int64_t start = 0;
  for (const std::int64_t size : sizes) {
    if (size < 0 || size > whole - start) break;
    parts.push_back(slice_view(x, {dim, start, size}));
    start += size;
  }
  if (parts.size() == sizes.size() && start == whole) return parts;
  throw Error(fmt::format("split: the sizes {} do not add up to dimension {} of {}", to_string(sizes), dim,
                          to_string(x.shape())));
}

Variable detach(const Variable& x) { return Variable::view_of(x, x.strided(), nullptr); }

}  // namespace ringfuse::ops
