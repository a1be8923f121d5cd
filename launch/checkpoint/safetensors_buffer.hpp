#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include <ringfuse/core/io/safetensors.hpp>
#include <ringfuse/core/memory_pool.hpp>

namespace ringfuse::launch {

/// A whole safetensors file in host memory, page-aligned for direct I/O. Each checkpoint refills its tensors.
class SafetensorsBuffer {
 public:
  SafetensorsBuffer(MemoryPool& memory, std::vector<io::TensorInfo> tensors, const io::Metadata& metadata);

  template <class Value = std::byte>
  Value* data_of(const std::string& name) const {
    return reinterpret_cast<Value*>(static_cast<std::byte*>(memory_.get()) + offsets_.at(name));
  }

  io::Bytes bytes() const { return {memory_, {static_cast<const std::byte*>(memory_.get()), size_}}; }

 private:
  std::map<std::string, std::size_t> offsets_;
  std::size_t size_ = 0;
  std::shared_ptr<void> memory_;
};

}  // namespace ringfuse::launch
