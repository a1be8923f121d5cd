#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include <ringfuse/core/dtype.hpp>
#include <ringfuse/core/kernels/operand.hpp>
#include <ringfuse/core/shape.hpp>

namespace ringfuse {

class Device;
class Stream;

/// A dense, row-major array in device memory. Copying a Tensor shares the memory. Its methods queue their work on the
/// device's compute stream.
class Tensor {
 public:
  /// An absent tensor; converts to false.
  Tensor() = default;

  static Tensor empty(Device& device, Shape shape, DType type = DType::fp32);
  static Tensor zeros(Device& device, Shape shape, DType type = DType::fp32);

  /// Internal. Wraps device memory that the caller owns, and that must outlive all use of the tensor.
  static Tensor borrow(Device& device, void* data, Shape shape, DType type);

  /// These two copy from the host. They block until the copy is done, so avoid them inside a training step.
  static Tensor from_bytes(Device& device, Shape shape, DType type, std::span<const std::byte> bytes);
  static Tensor from_floats(Device& device, Shape shape, std::span<const float> values);

  /// These two copy to the host: converted to fp32, or as raw bytes. They block until the compute stream is idle.
  std::vector<float> to_floats() const;
  std::vector<std::byte> to_bytes() const;

  explicit operator bool() const { return device_ != nullptr; }
  Device& device() const;
  Stream& stream() const;  ///< Internal.
  DType type() const { return type_; }
  const Shape& shape() const { return shape_; }
  std::int64_t size() const { return size_; }
  std::int64_t bytes() const { return size_ * size_of(type_); }

  /// The device address. On a GPU, the host must not dereference it.
  template <class Element = void>
  Element* data() const {
    return static_cast<Element*>(memory_.get());
  }
  kernels::Operand operand() const { return {data(), type_}; }  ///< Internal.

  /// The same memory in another shape of equal size.
  Tensor reshape(Shape shape) const;

  /// A part of the same memory, starting `offset` elements in.
  Tensor view(std::int64_t offset, Shape shape) const;

  /// A view of part of the first dimension.
  Tensor rows(Range range) const;

  /// This tensor if it has the type already, else a converted copy.
  Tensor to(DType type) const;

  /// Overwrites the values with those of a tensor of equal size, converting them if need be.
  void copy_from(const Tensor& source) const;
  void zero() const;

 private:
  Device* device_ = nullptr;
  std::shared_ptr<void> memory_;
  Shape shape_;
  std::int64_t size_ = 0;
  DType type_ = DType::fp32;
};

}  // namespace ringfuse
