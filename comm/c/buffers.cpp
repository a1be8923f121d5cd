#include <algorithm>
#include <cstdint>
#include <utility>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <ringfuse/comm/c/buffers.hpp>

namespace ringfuse::comm::c {
namespace {

/// Lists the dimensions that are longer than one, from the outermost in memory. Empty for a row-major buffer.
std::vector<int> order_in_memory(const ringfuse_buffer& buffer, const Tensor& tensor) {
  if (buffer.strides == nullptr || tensor.size() == 0) return {};
  std::vector<int> order;
  for (int dimension = 0; dimension < buffer.dimensions; ++dimension) {
    if (buffer.shape[dimension] > 1) order.push_back(dimension);
  }
  std::ranges::sort(order, std::greater(), [&](int dimension) { return buffer.strides[dimension]; });
  std::int64_t stride = tensor.size();
  for (const int dimension : order) {
    stride /= buffer.shape[dimension];
    if (buffer.strides[dimension] == stride) continue;
    throw InputError(fmt::format("a buffer of shape {} with the strides [{}] has gaps or overlaps. Copy it first",
                                 to_string(tensor.shape()),
                                 fmt::join(buffer.strides, buffer.strides + buffer.dimensions, ", ")));
  }
  if (std::ranges::is_sorted(order)) order.clear();
  return order;
}

Tensor wrap_buffer(Context& context, const ringfuse_buffer& buffer) {
  if (buffer.dimensions < 0 || buffer.dimensions > 64 || (buffer.dimensions > 0 && buffer.shape == nullptr))
    throw InputError("a buffer's shape is invalid. Give 0 to 64 dimensions, and their lengths");
  Shape shape(buffer.shape, buffer.shape + buffer.dimensions);
  if (std::ranges::any_of(shape, [](std::int64_t length) { return length < 0; }))
    throw InputError(fmt::format("a buffer has the shape {}. No length may be negative", to_string(shape)));
  Tensor tensor = Tensor::borrow(context.device(buffer.gpu), buffer.data, std::move(shape), parse_type(buffer.type));
  if (tensor.size() > 0 &&
      (buffer.data == nullptr || reinterpret_cast<std::uintptr_t>(buffer.data) % size_of(tensor.type()) != 0))
    throw InputError(fmt::format("a buffer's data is null, or not aligned for {}", name_of(tensor.type())));
  return tensor;
}

}  // namespace

DType parse_type(int code) {
  static_assert(all_types[RINGFUSE_FP32 - 1] == DType::fp32 && all_types[RINGFUSE_BOOL - 1] == DType::boolean);
  if (code >= RINGFUSE_FP32 && code <= RINGFUSE_BOOL) return all_types.at(code - 1);
  throw InputError(fmt::format("{} is not a valid type. Use one from RINGFUSE_FP32 to RINGFUSE_BOOL", code));
}

WrappedBuffers wrap_buffers(Context& context, std::span<const ringfuse_buffer> buffers) {
  WrappedBuffers wrapped;
  wrapped.tensors.reserve(buffers.size());
  for (const ringfuse_buffer& buffer : buffers) {
    const std::vector<int> order = order_in_memory(buffer, wrapped.tensors.emplace_back(wrap_buffer(context, buffer)));
    if (order.empty()) continue;
    wrapped.layout += fmt::format("{}tensor {} with its dimensions in the order {}", wrapped.layout.empty() ? "" : "; ",
                                  wrapped.tensors.size() - 1, fmt::join(order, " "));
  }
  return wrapped;
}

Tensor wrap_row_major(Context& context, const ringfuse_buffer& buffer) {
  WrappedBuffers wrapped = wrap_buffers(context, {&buffer, 1});
  if (!wrapped.layout.empty())
    throw InputError("only a named all-reduce takes a buffer that is not in row-major order. Copy it first");
  return std::move(wrapped.tensors[0]);
}

}  // namespace ringfuse::comm::c
