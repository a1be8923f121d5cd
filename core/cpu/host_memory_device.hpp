#pragma once

#include <memory>
#include <string>

#include <ringfuse/core/device.hpp>

// Host memory as a device that allocates and copies, but runs no kernel. Communication needs no more, so it brings
// neither oneDNN nor OpenMP into a process, such as PyTorch's, that has its own.

namespace ringfuse::cpu {

/// Does each piece of work at once, on the calling thread.
class HostMemoryStream : public Stream {
 public:
  explicit HostMemoryStream(MemoryPool& pool) : pool_(pool) {}

  void launch(const kernels::Kernel& kernel) override;
  double flops() const override { return 0; }
  void copy(void* to, const void* from, std::int64_t bytes, Copy direction) final;
  void zero(void* data, std::int64_t bytes) final;
  void record(Event& event) final;
  void wait(Event& /*event*/) final {}
  void synchronize() final {}
  MemoryPool& memory() final { return pool_; }
  void* bind_to_thread() final { return nullptr; }

 private:
  MemoryPool& pool_;
};

class HostMemoryDevice : public Device {
 public:
  HostMemoryDevice();

  std::string kind() const final { return "cpu"; }
  std::string description() const override { return "cpu"; }
  std::string libraries() const override { return {}; }
  MemoryPool& staging_memory() final { return pool_; }
  Stream& compute_stream() override { return stream_; }
  std::unique_ptr<Stream> make_side_stream() override { return std::make_unique<HostMemoryStream>(pool_); }
  std::unique_ptr<Event> make_event() final;
  std::unique_ptr<Event> make_timed_event() final;

 private:
  MemoryPool pool_;
  HostMemoryStream stream_{pool_};
};

}  // namespace ringfuse::cpu
