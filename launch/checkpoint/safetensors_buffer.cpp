#include <algorithm>
#include <cstring>

#include <ringfuse/launch/checkpoint/safetensors_buffer.hpp>

namespace ringfuse::launch {

SafetensorsBuffer::SafetensorsBuffer(MemoryPool& memory, std::vector<io::TensorInfo> tensors,
                                     const io::Metadata& metadata) {
  // The widest types come first, which keeps every tensor aligned.
  std::ranges::sort(tensors, {}, [](const io::TensorInfo& each) {
    return std::pair(-size_of(each.type), std::string_view(each.name));
  });
  const std::string header = io::safetensors_header(tensors, metadata);
  size_ = header.size();
  for (const io::TensorInfo& tensor : tensors) {
    offsets_[tensor.name] = size_;
    size_ += tensor.bytes();
  }
  std::size_t capacity = size_ + io::File::page;
  const std::shared_ptr<void> block = memory.allocate(static_cast<std::int64_t>(capacity));
  void* start = block.get();
  memory_ = {block, std::align(io::File::page, size_, start, capacity)};
  std::memcpy(memory_.get(), header.data(), header.size());
}

}  // namespace ringfuse::launch
