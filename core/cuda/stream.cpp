#include <cstdlib>

#include <fmt/format.h>

#include <ringfuse/core/cuda/launcher.hpp>
#include <ringfuse/core/cuda/status.hpp>
#include <ringfuse/core/cuda/stream.hpp>

namespace ringfuse::cuda {
namespace {

/// The current device is each thread's own, and setting it again costs next to nothing.
void select(int gpu) { check(cudaSetDevice(gpu), "selecting the GPU"); }

MemoryPool::Source device_memory(int gpu) {
  const auto allocate = [gpu](std::int64_t bytes) -> void* {
    select(gpu);
    void* data = nullptr;
    const cudaError_t status = cudaMalloc(&data, bytes);
    if (status != cudaErrorMemoryAllocation) check(status, "allocating memory");
    if (status == cudaSuccess) return data;
    cudaGetLastError();  // Clears it, or a library would take it for its own.
    return nullptr;
  };
  // cudaFree waits for the device, so work that is still queued on the block is safe.
  const auto release = [gpu](void* data, std::int64_t /*bytes*/) {
    if (cudaSetDevice(gpu) == cudaSuccess) cudaFree(data);
  };
  const auto describe = [] {
    std::size_t free = 0;
    std::size_t total = 0;
    if (cudaMemGetInfo(&free, &total) != cudaSuccess) return std::string();
    return fmt::format("; the GPU has {} of its {} MiB free", free >> 20U, total >> 20U);
  };
  const auto free_bytes = [] {
    std::size_t free = 0;
    std::size_t total = 0;
    return cudaMemGetInfo(&free, &total) == cudaSuccess ? static_cast<std::int64_t>(free) : 0;
  };
  return {.name = "GPU",
          .allocate = allocate,
          .release = release,
          .describe = describe,
          .caches = std::getenv("RINGFUSE_NO_GPU_CACHE") == nullptr,
          .free_bytes = free_bytes};
}

class CudaEvent final : public Event {
 public:
  CudaEvent(int gpu, bool is_timed) : gpu_(gpu) {
    select(gpu);
    // A thread that waits sleeps, since the rank's other threads may share its core.
    check(cudaEventCreateWithFlags(&event_, (is_timed ? 0U : cudaEventDisableTiming) | cudaEventBlockingSync),
          "creating an event");
  }
  ~CudaEvent() override { cudaEventDestroy(event_); }

  static cudaEvent_t handle_of(Event& event) { return static_cast<CudaEvent&>(event).event_; }

  void record_on_external(void* external) override {
    select(gpu_);
    check(cudaEventRecord(event_, static_cast<cudaStream_t>(external)), "following the caller's stream");
  }

  void make_external_wait(void* external) override {
    select(gpu_);
    check(cudaStreamWaitEvent(static_cast<cudaStream_t>(external), event_, 0), "holding the caller's stream");
  }

  bool done() override {
    select(gpu_);
    const cudaError_t status = cudaEventQuery(event_);
    if (status != cudaErrorNotReady) check(status, "running queued work");
    return status == cudaSuccess;
  }

  void synchronize() override {
    select(gpu_);
    check(cudaEventSynchronize(event_), "running queued work");
  }

  double seconds_since(const Event& earlier) const override {
    select(gpu_);
    float milliseconds = 0;
    check(cudaEventElapsedTime(&milliseconds, static_cast<const CudaEvent&>(earlier).event_, event_),
          "timing queued work");
    return milliseconds / 1000.0;
  }

 private:
  int gpu_;
  cudaEvent_t event_ = nullptr;
};

class CudaStream final : public Stream {
 public:
  CudaStream(int gpu, const Gpu& properties, Priority priority, MemoryPool* other)
      : gpu_(gpu),
        multiprocessors_(properties.multiprocessors),
        pool_(device_memory(gpu)),
        launcher_(make_launcher(*this, properties)) {
    if (other != nullptr) pool_.share_source_with(*other);
    select(gpu);
    int least = 0;
    int greatest = 0;
    check(cudaDeviceGetStreamPriorityRange(&least, &greatest), "creating a stream");
    check(cudaStreamCreateWithPriority(&stream_, cudaStreamNonBlocking, priority == Priority::high ? greatest : least),
          "creating a stream");
  }

  ~CudaStream() override {
    cudaSetDevice(gpu_);
    cudaStreamSynchronize(stream_);
    launcher_.reset();  // Its libraries' handles must go before the stream.
    cudaStreamDestroy(stream_);
  }

  void launch(const kernels::Kernel& kernel) override { launcher_->launch({bound(), pool_, multiprocessors_}, kernel); }
  double flops() const override { return launcher_->flops(); }
  AttentionPath attention_path() const override { return launcher_->attention_path(); }
  bool allow_tf32() override { return launcher_->allow_tf32(); }

  void copy(void* to, const void* from, std::int64_t bytes, Copy direction) override {
    if (bytes == 0 || to == from) return;
    const cudaMemcpyKind kind = direction == Copy::on_device   ? cudaMemcpyDeviceToDevice
                                : direction == Copy::to_device ? cudaMemcpyHostToDevice
                                                               : cudaMemcpyDeviceToHost;
    check(cudaMemcpyAsync(to, from, bytes, kind, bound()), "copying");
  }

  void zero(void* data, std::int64_t bytes) override {
    if (bytes > 0) check(cudaMemsetAsync(data, 0, bytes, bound()), "zeroing memory");
  }

  void record(Event& event) override {
    check(cudaEventRecord(CudaEvent::handle_of(event), bound()), "recording an event");
  }

  void wait(Event& event) override {
    check(cudaStreamWaitEvent(bound(), CudaEvent::handle_of(event), 0), "waiting for an event");
  }

  void synchronize() override { check(cudaStreamSynchronize(bound()), "running queued work"); }
  void wait_for_external(void* external) override { order(static_cast<cudaStream_t>(external), stream_); }
  void make_external_wait(void* external) override { order(stream_, static_cast<cudaStream_t>(external)); }
  MemoryPool& memory() override { return pool_; }
  void* bind_to_thread() override { return bound(); }

 private:
  cudaStream_t bound() const {
    select(gpu_);
    return stream_;
  }

  /// Makes `second` wait for `first`. The event may be destroyed at once: CUDA keeps it while a stream waits for it.
  void order(cudaStream_t first, cudaStream_t second) const {
    CudaEvent event(gpu_, /*is_timed=*/false);
    check(cudaEventRecord(CudaEvent::handle_of(event), first), "following the caller's stream");
    check(cudaStreamWaitEvent(second, CudaEvent::handle_of(event), 0), "following the caller's stream");
  }

  int gpu_;
  int multiprocessors_;
  cudaStream_t stream_ = nullptr;
  MemoryPool pool_;
  std::unique_ptr<Launcher> launcher_;
};

}  // namespace

std::unique_ptr<Stream> make_stream(int gpu, const Gpu& properties, Priority priority, MemoryPool* other) {
  return std::make_unique<CudaStream>(gpu, properties, priority, other);
}

std::unique_ptr<Event> make_event(int gpu, bool is_timed) { return std::make_unique<CudaEvent>(gpu, is_timed); }

}  // namespace ringfuse::cuda
