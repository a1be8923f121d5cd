#include <utility>

#include <ringfuse/launch/train/host_array.hpp>

namespace ringfuse::launch {
namespace {

std::int64_t offset_in_array(const HostArray& array, std::int64_t place) {
  std::int64_t offset = 0;
  for (std::size_t axis = array.shape.size(); axis-- > 0; place /= array.shape[axis])
    offset += place % array.shape[axis] * array.strides[axis];
  return offset;
}

/// Calls `visit(value, place, mean, deviation)` for each value, in the order of the places.
template <class Value, class Visit>
void walk_array(const HostArray& array, const data::Normalization& scale, const Visit& visit) {
  const data::Normalization none{{0}, {1}};
  const auto& [means, deviations] = scale.mean.empty() ? none : scale;
  // The last axis is often short, so an offset is worked out only once for the last two.
  const std::size_t last = array.shape.size() - 1;
  const std::int64_t count = element_count(array.shape);
  std::size_t channel = 0;
  for (std::int64_t place = 0; place < count;) {
    Value* first = static_cast<Value*>(array.data) + offset_in_array(array, place);
    for (std::int64_t row = 0; row < array.shape[last - 1]; ++row) {
      for (std::int64_t column = 0; column < array.shape[last]; ++column) {
        visit(first[row * array.strides[last - 1] + column * array.strides[last]], place++, means[channel],
              deviations[channel]);
        if (++channel == means.size()) channel = 0;
      }
    }
  }
}

}  // namespace

HostArray HostArray::dense(const void* data, DType type, Shape shape) {
  Shape strides(shape.size(), 1);
  for (std::size_t axis = shape.size() - 1; axis > 0; --axis) strides[axis - 1] = strides[axis] * shape[axis];
  return {const_cast<void*>(data), type, std::move(shape), std::move(strides)};
}

double HostArray::at(std::int64_t place) const {
  const std::int64_t offset = offset_in_array(*this, place);
  if (type == DType::fp32) return static_cast<const float*>(data)[offset];
  if (type == DType::fp64) return static_cast<const double*>(data)[offset];
  if (type == DType::int32) return static_cast<const std::int32_t*>(data)[offset];
  return static_cast<double>(static_cast<const std::int64_t*>(data)[offset]);
}

std::span<const float> HostArray::read(const data::Normalization& scale, std::vector<float>& buffer) const {
  const auto count = static_cast<std::size_t>(element_count(shape));
  if (type == DType::fp32 && scale.mean.empty() && strides == dense(data, type, shape).strides)
    return {static_cast<const float*>(data), count};
  buffer.resize(count);
  const auto narrow = [out = buffer.data()](double value, std::int64_t place, double mean, double deviation) {
    out[place] = static_cast<float>((value - mean) / deviation);
  };
  type == DType::fp32 ? walk_array<float>(*this, scale, narrow) : walk_array<double>(*this, scale, narrow);
  return buffer;
}

void HostArray::write(const data::Normalization& scale, std::span<const float> values) const {
  const auto widen = [values]<class Value>(Value& value, std::int64_t place, double mean, double deviation) {
    value = static_cast<Value>(values[place] * deviation + mean);
  };
  type == DType::fp32 ? walk_array<float>(*this, scale, widen) : walk_array<double>(*this, scale, widen);
}

}  // namespace ringfuse::launch
