#pragma once

#include <array>
#include <memory>
#include <span>
#include <vector>

#include <ringfuse/core/device.hpp>
#include <ringfuse/core/tensor.hpp>

namespace ringfuse::launch {

/// Copies a program's own arrays to the device through pinned memory, so that the host need not wait for the copies.
class Uploader {
 public:
  explicit Uploader(Device& device);
  ~Uploader();
  Uploader(const Uploader&) = delete;
  Uploader& operator=(const Uploader&) = delete;

  /// Reuses the pinned memory of the step before the last, which the host has already waited for.
  void start_step();

  Tensor upload(Shape shape, DType type, std::span<const std::byte> bytes);

 private:
  struct Step {
    std::vector<std::shared_ptr<void>> pinned;
    std::unique_ptr<Event> copied;
  };

  Device& device_;
  std::array<Step, 2> steps_;  ///< This step, and the one before.
};

}  // namespace ringfuse::launch
