#include <algorithm>
#include <cstring>

#include <ringfuse/launch/checkpoint/file_image.hpp>

namespace ringfuse::launch {

FileImage::FileImage(MemoryPool& memory, std::vector<io::TensorInfo> tensors, const io::Metadata& metadata) {
  // The widest types come first, which keeps all aligned.
  std::ranges::sort(tensors, {}, [](const io::TensorInfo& each) {
    return std::pair(-size_of(each.type), std::string_view(each.name));
  });
  const std::string header = io::safetensors_header(tensors, metadata);
  size_ = header.size();
  for (const io::TensorInfo& tensor : tensors) {
    offsets_[tensor.name] = size_;
    size_ += tensor.bytes();
  }
  std::size_t room = size_ + io::File::page;
  const std::shared_ptr<void> block = memory.allocate(static_cast<std::int64_t>(room));
  void* start = block.get();
  memory_ = {block, std::align(io::File::page, size_, start, room)};
  std::memcpy(memory_.get(), header.data(), header.size());
}

}  // namespace ringfuse::launch
