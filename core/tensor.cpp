#include <utility>

#include <fmt/format.h>

#include <ringfuse/core/device.hpp>
#include <ringfuse/core/error.hpp>
#include <ringfuse/core/kernels/kernel.hpp>
#include <ringfuse/core/reduction_hook.hpp>
#include <ringfuse/core/tensor.hpp>

namespace ringfuse {

Tensor Tensor::borrow(Device& device, void* data, Shape shape, DType type) {
  Tensor tensor;
  tensor.device_ = &device;
  tensor.size_ = element_count(shape);
  tensor.shape_ = std::move(shape);
  tensor.type_ = type;
  tensor.memory_ = std::shared_ptr<void>(std::shared_ptr<void>(), data);
  return tensor;
}

Tensor Tensor::empty(Device& device, Shape shape, DType type) {
  Tensor tensor = borrow(device, nullptr, std::move(shape), type);
  tensor.memory_ = device.memory().allocate(tensor.bytes());
  return tensor;
}

Tensor Tensor::zeros(Device& device, Shape shape, DType type) {
  Tensor tensor = empty(device, std::move(shape), type);
  tensor.zero();
  return tensor;
}

Tensor Tensor::from_bytes(Device& device, Shape shape, DType type, std::span<const std::byte> bytes) {
  Tensor tensor = empty(device, std::move(shape), type);
  if (std::ssize(bytes) != tensor.bytes()) {
    throw Error(fmt::format("{} bytes do not fill a {} tensor of shape {}", bytes.size(), name_of(type),
                            to_string(tensor.shape_)));
  }
  tensor.stream().copy(tensor.data(), bytes.data(), tensor.bytes(), Stream::Copy::to_device);
  tensor.stream().synchronize();
  return tensor;
}

Tensor Tensor::from_floats(Device& device, Shape shape, std::span<const float> values) {
  return from_bytes(device, std::move(shape), DType::fp32, std::as_bytes(values));
}

std::vector<float> Tensor::to_floats() const {
  ReductionHook::note_copy_to_host();
  const Tensor wide = to(DType::fp32);
  std::vector<float> values(static_cast<std::size_t>(size_));
  stream().copy(values.data(), wide.data(), wide.bytes(), Stream::Copy::to_host);
  stream().synchronize();
  return values;
}

std::vector<std::byte> Tensor::to_bytes() const {
  ReductionHook::note_copy_to_host();
  std::vector<std::byte> copy(static_cast<std::size_t>(bytes()));
  stream().copy(copy.data(), data(), bytes(), Stream::Copy::to_host);
  stream().synchronize();
  return copy;
}

Device& Tensor::device() const {
  if (device_ == nullptr) throw Error("a tensor or a variable is used before it has a value. Assign one first");
  return *device_;
}

Stream& Tensor::stream() const { return device().compute_stream(); }

Tensor Tensor::reshape(Shape shape) const {
  if (element_count(shape) != size_) {
    throw Error(fmt::format("cannot reshape {} to {}", to_string(shape_), to_string(shape)));
  }
  return view(0, std::move(shape));
}

Tensor Tensor::view(std::int64_t offset, Shape shape) const {
  Tensor part;
  part.size_ = element_count(shape);
  if (offset < 0 || offset > size_ - part.size_) {
    throw Error(fmt::format("a view of shape {} at element {} does not fit in {}", to_string(shape), offset,
                            to_string(shape_)));
  }
  part.device_ = device_;
  part.memory_ = std::shared_ptr<void>(memory_, (operand() + offset).data);
  part.shape_ = std::move(shape);
  part.type_ = type_;
  return part;
}

Tensor Tensor::rows(Range range) const {
  if (shape_.empty()) throw Error("a scalar has no rows");
  Shape shape = shape_;
  shape[0] = 1;
  const std::int64_t row_size = element_count(shape);
  shape[0] = range.size;
  return view(range.begin * row_size, std::move(shape));
}

Tensor Tensor::to(DType type) const {
  if (type == type_) return *this;
  Tensor converted = empty(*device_, shape_, type);
  converted.copy_from(*this);
  return converted;
}

void Tensor::copy_from(const Tensor& source) const {
  if (source.size_ != size_ || source.device_ != device_) {
    throw Error(fmt::format("cannot copy {} to {}: they must have one size and one device", to_string(source.shape_),
                            to_string(shape_)));
  }
  if (source.type_ == type_) {
    stream().copy(data(), source.data(), bytes(), Stream::Copy::on_device);
  } else if (is_floating(type_) && source.type_ <= DType::int32) {
    stream().launch(kernels::Convert{source.operand(), operand(), size_});
  } else {
    throw Error(fmt::format("cannot convert {} to {}", name_of(source.type_), name_of(type_)));
  }
}

void Tensor::zero() const { stream().zero(data(), bytes()); }

}  // namespace ringfuse
