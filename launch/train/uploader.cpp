#include <algorithm>
#include <utility>

#include <ringfuse/launch/train/uploader.hpp>

namespace ringfuse::launch {

Uploader::Uploader(Device& device) : device_(device) {
  for (Step& step : steps_) step.copied = device.make_event();
}

Uploader::~Uploader() {
  for (const Step& step : steps_) wait_before_freeing(*step.copied);
}

void Uploader::start_step() {
  std::swap(steps_[0], steps_[1]);
  if (!steps_[0].copied->done()) steps_[0].copied->synchronize();
  steps_[0].pinned.clear();
}

Tensor Uploader::upload(Shape shape, DType type, std::span<const std::byte> bytes) {
  Tensor tensor = Tensor::empty(device_, std::move(shape), type);
  void* pinned = steps_[0].pinned.emplace_back(device_.staging_memory().allocate(tensor.bytes())).get();
  std::ranges::copy(bytes, static_cast<std::byte*>(pinned));
  tensor.stream().copy(tensor.data(), pinned, tensor.bytes(), Stream::Copy::to_device);
  tensor.stream().record(*steps_[0].copied);
  return tensor;
}

}  // namespace ringfuse::launch
