#include <algorithm>
#include <cstring>

#include <ringfuse/launch/checkpoint/file_image.hpp>

namespace ringfuse::launch {

FileImage::FileImage(MemoryPool& memory, std::vector<io::TensorHeading> tensors, const io::Metadata& metadata) {
  // The widest types come first, which keeps all aligned.
  std::ranges::stable_sort(tensors, std::greater(), [](const io::TensorHeading& each) { return size_of(each.type); });
  const std::string header = io::safetensors_header(tensors, metadata);
  size_ = header.size();
  for (const io::TensorHeading& tensor : tensors) {
    offsets_[tensor.name] = size_;
    size_ += tensor.bytes();
  }
  memory_ = memory.allocate(static_cast<std::int64_t>(size_));
  std::memcpy(memory_.get(), header.data(), header.size());
}

}  // namespace ringfuse::launch
