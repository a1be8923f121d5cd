#include <algorithm>
#include <utility>

#include <fmt/format.h>

#include <ringfuse/core/error.hpp>
#include <ringfuse/core/strided.hpp>
#include <ringfuse/core/strided_launch.hpp>

namespace ringfuse {

StridedTensor::StridedTensor(Tensor dense) : base(std::move(dense)), shape(base.shape()), strides(shape.size(), 1) {
  for (std::int64_t dim = rank() - 1; dim > 0; --dim) strides[dim - 1] = strides[dim] * shape[dim];
}

bool StridedTensor::is_dense() const {
  std::int64_t expected = 1;
  for (std::int64_t dim = rank() - 1; dim >= 0; expected *= shape[dim--]) {
    if (shape[dim] != 1 && strides[dim] != expected) return size() == 0;
  }
  return true;
}

bool StridedTensor::is_tensor() const { return is_dense() && offset * size_of(type()) % 16 == 0; }

StridedTensor StridedTensor::slice(const Slice& part) const {
  StridedTensor view = *this;
  view.shape[part.dim] = part.count;
  view.offset = view.size() > 0 ? offset + part.start * strides[part.dim] : 0;
  if (part.count > 1) view.strides[part.dim] *= part.step;
  return view;
}

StridedTensor StridedTensor::permute(const Shape& order) const {
  StridedTensor view = *this;
  for (std::int64_t dim = 0; dim < rank(); ++dim) {
    view.shape[dim] = shape[order[dim]];
    view.strides[dim] = strides[order[dim]];
  }
  return view;
}

StridedTensor StridedTensor::transpose(std::int64_t first, std::int64_t second) const {
  StridedTensor view = *this;
  std::swap(view.shape[first], view.shape[second]);
  std::swap(view.strides[first], view.strides[second]);
  return view;
}

StridedTensor StridedTensor::flip(std::int64_t dim) const { return slice({dim, shape[dim] - 1, shape[dim], -1}); }

StridedTensor StridedTensor::expand(const Shape& target) const {
  StridedTensor view = *this;
  view.shape = target;
  view.strides.assign(target.size(), 0);
  const std::int64_t added = view.rank() - rank();
  for (std::int64_t dim = 0; dim < rank(); ++dim) view.strides[added + dim] = shape[dim] == 1 ? 0 : strides[dim];
  return view;
}

StridedTensor StridedTensor::unexpanded() const {
  StridedTensor view = *this;
  for (std::int64_t dim = 0; dim < rank(); ++dim) {
    if (strides[dim] == 0 && shape[dim] > 1) view.shape[dim] = 1;
  }
  return view;
}

std::optional<StridedTensor> StridedTensor::view_as(const Shape& target) const {
  StridedTensor view = *this;
  view.shape = target;
  view.strides.assign(target.size(), 1);
  if (size() == 0) return view;
  // From the inside out, each new dimension takes its elements from a run of evenly spaced ones.
  std::int64_t next = rank() - 1;
  std::int64_t run = 1;
  std::int64_t stride = 1;
  for (std::int64_t dim = view.rank() - 1; dim >= 0; --dim) {
    for (; run % target[dim] != 0; --next) {
      if (shape[next] == 1) continue;
      if (run == 1) stride = strides[next];
      if (strides[next] != run * stride) return std::nullopt;
      run *= shape[next];
    }
    view.strides[dim] = stride;
    stride *= target[dim];
    run /= target[dim];
  }
  return view;
}

StridedTensor StridedTensor::reshape(const Shape& target) const {
  std::optional<StridedTensor> view = view_as(target);
  return view ? *std::move(view) : StridedTensor(dense().reshape(target));
}

Tensor StridedTensor::dense(DType target) const {
  if (target == type() && is_tensor()) return base.view(size() > 0 ? offset : 0, shape);
  Tensor copy = Tensor::empty(device(), shape, target);
  StridedTensor(copy).copy_from(*this);
  return copy;
}

void StridedTensor::copy_from(const StridedTensor& source) const {
  if (source.type() == type()) return launch_copy(source, *this);
  if (source.shape == shape && is_floating(type()) && source.type() <= DType::int32 && is_dense() &&
      source.is_dense() && size() > 0)
    return base.view(offset, shape).copy_from(source.base.view(source.offset, shape));
  launch_map({kernels::Function::identity}, {source}, *this);
}

void StridedTensor::add(const StridedTensor& source) const {
  launch_map({kernels::Function::add}, {*this, source}, *this);
}

void StridedTensor::fill(double value) const { launch_map({kernels::Function::identity}, {value}, *this); }

void StridedTensor::copy_sums_from(const StridedTensor& source) const {
  if (size() == source.size()) return copy_from(source.reshape(shape));
  Shape kept = shape;
  kept.insert(kept.begin(), source.shape.size() - shape.size(), 1);
  const Tensor sums = is_tensor() ? dense().reshape(kept) : Tensor::empty(device(), kept, type());
  launch_reduce(kernels::Statistic::sum, source, sums);
  if (!is_tensor()) copy_from(sums.reshape(shape));
}

Shape broadcast_shapes(std::string_view op, const Shape& first, const Shape& second) {
  const bool is_first_longer = first.size() >= second.size();
  Shape result = is_first_longer ? first : second;
  const Shape& shorter = is_first_longer ? second : first;
  auto size = result.end() - std::ssize(shorter);
  for (const std::int64_t other : shorter) {
    if (*size != other && *size != 1 && other != 1) {
      throw Error(fmt::format(
          "{}: the shapes {} and {} do not broadcast. From the last dimension on, their sizes must be equal or 1", op,
          to_string(first), to_string(second)));
    }
    if (*size == 1) *size = other;
    ++size;
  }
  return result;
}

std::int64_t checked_dim(std::string_view op, const Shape& shape, std::int64_t dim, std::int64_t added) {
  const std::int64_t rank = std::ssize(shape) + added;
  if (dim >= -rank && dim < rank) return dim < 0 ? dim + rank : dim;
  throw Error(fmt::format("{}: dimension {} is out of range for the shape {}", op, dim, to_string(shape)));
}

}  // namespace ringfuse
