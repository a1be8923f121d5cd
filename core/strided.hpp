#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include <ringfuse/core/tensor.hpp>

namespace ringfuse {

/// `count` indices along one dimension: start, start + step, and so on.
struct Slice {
  std::int64_t dim = 0;
  std::int64_t start = 0;
  std::int64_t count = 0;
  std::int64_t step = 1;
};

/// A view of a tensor: element (i, j, ...) is element offset + i * strides[0] + j * strides[1] + ... of `base`.
/// A stride is 0 where the view is expanded, and means nothing where the size is 1. No variable has a negative one.
/// Dimensions count from 0 here, and the ops have checked all arguments.
struct StridedTensor {
  Tensor base;
  std::int64_t offset = 0;
  Shape shape;
  Shape strides;

  StridedTensor() = default;
  StridedTensor(Tensor dense);  // NOLINT(google-explicit-constructor): every tensor is a view of itself.

  explicit operator bool() const { return static_cast<bool>(base); }
  Device& device() const { return base.device(); }
  DType type() const { return base.type(); }
  std::int64_t rank() const { return std::ssize(shape); }
  std::int64_t size() const { return element_count(shape); }

  /// The first element. It may have any alignment.
  kernels::Operand operand() const { return base.operand() + offset; }

  /// Whether the elements lie in row-major order, without gaps.
  bool is_dense() const;

  /// Whether `dense()` shares this memory: it is dense, and aligned as the vendors' libraries need.
  bool is_tensor() const;

  StridedTensor slice(const Slice& part) const;
  StridedTensor permute(const Shape& order) const;
  StridedTensor transpose(std::int64_t first, std::int64_t second) const;
  StridedTensor flip(std::int64_t dim) const;

  /// Broadcasts to `target`.
  StridedTensor expand(const Shape& target) const;

  /// Undoes `expand`: each dimension of stride 0 gets the size 1.
  StridedTensor unexpanded() const;

  /// The same elements in another shape of equal size, if strides can express that.
  std::optional<StridedTensor> view_as(const Shape& target) const;

  /// `view_as`, or else a dense copy.
  StridedTensor reshape(const Shape& target) const;

  /// The values as a tensor, which is a copy unless `is_tensor()` and the type stays.
  Tensor dense() const { return dense(type()); }
  Tensor dense(DType target) const;

  /// Overwrites the values with those of `source`, broadcast and converted. Between equal types it keeps every bit.
  void copy_from(const StridedTensor& source) const;
  void add(const StridedTensor& source) const;
  void fill(double value) const;

  /// Overwrites the values with sums of `source`, over the dimensions along which this shape broadcasts to its shape.
  /// That is the gradient of broadcasting.
  void copy_sums_from(const StridedTensor& source) const;
};

/// The shape that both broadcast to. Throws an Error that names `op` and both shapes if there is none.
Shape broadcast_shapes(std::string_view op, const Shape& first, const Shape& second);

/// `dim` counted from 0, where -1 is the last of `shape` and `added` more dimensions. Throws an Error that names `op`
/// if it is out of range.
std::int64_t checked_dim(std::string_view op, const Shape& shape, std::int64_t dim, std::int64_t added = 0);

}  // namespace ringfuse
