#include <algorithm>
#include <cstdint>
#include <utility>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <ringfuse/comm/c/buffers.hpp>

namespace ringfuse::comm::c {
namespace {

/// The dimensions that are longer than one, from the outermost in memory. Empty if that is their own order.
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
    throw InputError(fmt::format("a buffer of shape {} with the strides [{}] has gaps or repeats. Copy it first",
                                 to_string(tensor.shape()),
                                 fmt::join(buffer.strides, buffer.strides + buffer.dimensions, ", ")));
  }
  if (std::ranges::is_sorted(order)) order.clear();
  return order;
}

Tensor tensor_on(Job& job, const ringfuse_buffer& buffer) {
  if (buffer.dimensions < 0 || buffer.dimensions > 64 || (buffer.dimensions > 0 && buffer.shape == nullptr))
    throw InputError("a buffer has no proper shape. Give up to 64 dimensions, and their lengths");
  Shape shape(buffer.shape, buffer.shape + buffer.dimensions);
  if (std::ranges::any_of(shape, [](std::int64_t length) { return length < 0; }))
    throw InputError(fmt::format("a buffer has the shape {}. No length may be negative", to_string(shape)));
  Tensor tensor = Tensor::borrow(job.device(buffer.gpu), buffer.data, std::move(shape), type_for(buffer.type));
  if (tensor.size() > 0 &&
      (buffer.data == nullptr || reinterpret_cast<std::uintptr_t>(buffer.data) % size_of(tensor.type()) != 0))
    throw InputError(fmt::format("a buffer's data is null, or not aligned for {}", name_of(tensor.type())));
  return tensor;
}

}  // namespace

DType type_for(int code) {
  static_assert(all_types[RINGFUSE_FP32 - 1] == DType::fp32 && all_types[RINGFUSE_BOOL - 1] == DType::boolean);
  if (code >= RINGFUSE_FP32 && code <= RINGFUSE_BOOL) return all_types.at(code - 1);
  throw InputError(fmt::format("{} is no type of the engine's. Use one from RINGFUSE_FP32 to RINGFUSE_BOOL", code));
}

Borrowed borrow(Job& job, std::span<const ringfuse_buffer> buffers) {
  Borrowed borrowed;
  borrowed.tensors.reserve(buffers.size());
  for (const ringfuse_buffer& buffer : buffers) {
    const std::vector<int> order = order_in_memory(buffer, borrowed.tensors.emplace_back(tensor_on(job, buffer)));
    if (order.empty()) continue;
    borrowed.layout +=
        fmt::format("{}tensor {} with its dimensions in the order {}", borrowed.layout.empty() ? "" : "; ",
                    borrowed.tensors.size() - 1, fmt::join(order, " "));
  }
  return borrowed;
}

Tensor borrow_row_major(Job& job, const ringfuse_buffer& buffer) {
  Borrowed borrowed = borrow(job, {&buffer, 1});
  if (!borrowed.layout.empty())
    throw InputError("only an all-reduce takes a buffer that is not in row-major order. Copy it first");
  return std::move(borrowed.tensors[0]);
}

}  // namespace ringfuse::comm::c
