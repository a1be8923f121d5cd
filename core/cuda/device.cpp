#include <cstdlib>

#include <fmt/format.h>
#include <nvtx3/nvToolsExt.h>

#include <ringfuse/core/cuda/launcher.hpp>
#include <ringfuse/core/cuda/modules.hpp>
#include <ringfuse/core/cuda/peaks.hpp>
#include <ringfuse/core/cuda/status.hpp>
#include <ringfuse/core/cuda/stream.hpp>
#include <ringfuse/core/kernels/kernel.hpp>
#include <ringfuse/core/module_loader.hpp>

namespace ringfuse::cuda {
namespace {

std::string version_text(int version) { return fmt::format("{}.{}", version / 1000, version % 1000 / 10); }

std::string why_no_gpu(cudaError_t status) {
  int driver = 0;
  cudaDriverGetVersion(&driver);
  if (driver == 0) return "no NVIDIA driver is installed (libcuda.so.1 was not found)";
  if (status == cudaErrorInsufficientDriver) {
    return fmt::format(
        "the NVIDIA driver runs CUDA up to {}, but ringfuse was built with {}. Build it with an older toolkit",
        version_text(driver), version_text(CUDART_VERSION));
  }
  const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
  if (status != cudaErrorNoDevice && status != cudaSuccess)
    return fmt::format("CUDA cannot start: {}", cudaGetErrorString(status));
  return fmt::format("CUDA sees no GPU{}. Ask the scheduler for one, as with --gpus-per-node",
                     visible != nullptr ? fmt::format(" (CUDA_VISIBLE_DEVICES is '{}')", visible) : "");
}

Gpu describe(int index) {
  cudaDeviceProp properties{};
  check(cudaGetDeviceProperties(&properties, index), "listing the GPUs");
  std::string uuid = "GPU";  // As nvidia-smi -L prints it.
  for (int byte = 0; byte < 16; ++byte) {
    const bool starts_group = byte == 0 || (byte % 2 == 0 && byte >= 4 && byte <= 10);
    uuid += fmt::format("{}{:02x}", starts_group ? "-" : "", static_cast<unsigned char>(properties.uuid.bytes[byte]));
  }
  return {properties.name,
          uuid,
          10 * properties.major + properties.minor,
          static_cast<std::int64_t>(properties.totalGlobalMem),
          fmt::format("{:04x}:{:02x}:{:02x}", properties.pciDomainID, properties.pciBusID, properties.pciDeviceID),
          properties.multiProcessorCount};
}

std::vector<Gpu> list_gpus() {
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  if (status != cudaSuccess || count == 0) throw InputError(why_no_gpu(status));
  std::vector<Gpu> gpus(count);
  for (int index = 0; index < count; ++index) gpus[index] = describe(index);
  return gpus;
}

MemoryPool::Source pinned_memory(int gpu) {
  const auto allocate = [gpu](std::int64_t bytes) -> void* {
    void* data = nullptr;
    if (cudaSetDevice(gpu) == cudaSuccess && cudaHostAlloc(&data, bytes, cudaHostAllocDefault) == cudaSuccess)
      return data;
    cudaGetLastError();
    return nullptr;
  };
  return {"pinned host", allocate, [](void* data, std::int64_t /*bytes*/) { cudaFreeHost(data); }};
}

class CudaDevice final : public Device {
 public:
  explicit CudaDevice(int index)
      : index_(index),
        gpu_(describe(index)),
        pinned_(pinned_memory(index)),
        compute_(make_stream(index, gpu_, Priority::normal, nullptr)) {
    // If this build has no code for the GPU, the first kernel fails. Launch one now, to fail early.
    const std::shared_ptr<void> value = memory().allocate(4);
    compute_->zero(value.get(), 4);
    const kernels::Repack::Piece piece{value.get(), value.get(), 1};
    compute_->launch(kernels::Repack{{&piece, 1}});
    compute_->synchronize();
  }

  std::string kind() const override { return "cuda"; }

  std::string description() const override {
    return fmt::format("cuda ({}, sm_{}, {} MiB, CUDA {})", gpu_.name, gpu_.capability, gpu_.memory >> 20,
                       version_text(CUDART_VERSION));
  }

  std::string libraries() const override {
    int driver = 0;
    cudaDriverGetVersion(&driver);
    return fmt::format("CUDA {} on a driver for {}", version_text(CUDART_VERSION), version_text(driver));
  }

  double peak_flops(DType type, bool tf32) const override { return peak_flops_of(gpu_.name, type, tf32); }
  PreferredLayout preferred_layout() const override { return gpu_layout; }
  std::string bus_id() const override { return gpu_.bus_id; }

  MemoryPool& staging_memory() override { return pinned_; }
  Stream& compute_stream() override { return *compute_; }
  std::unique_ptr<Stream> make_side_stream() override { return make_stream(index_, gpu_, Priority::high, &memory()); }
  std::unique_ptr<Event> make_event() override { return cuda::make_event(index_); }
  std::unique_ptr<Event> make_timed_event() override { return cuda::make_event(index_, /*is_timed=*/true); }
  void begin_range(const char* name) override { nvtxRangePushA(name); }
  void end_range() override { nvtxRangePop(); }

 private:
  int index_;
  Gpu gpu_;
  MemoryPool pinned_;
  std::unique_ptr<Stream> compute_;
};

std::unique_ptr<Device> open_gpu(int index) {
  const Gpu gpu = describe(index);
  cudaError_t status = cudaSetDevice(index);
  if (status == cudaSuccess) {
    try {
      return std::make_unique<CudaDevice>(index);
    } catch (const Error&) {
      status = cudaGetLastError();
      // The pool clears this error, so CUDA no longer reports it.
      if (status == cudaSuccess) status = cudaErrorMemoryAllocation;
    }
  }
  throw InputError(fmt::format("GPU {} ({}) cannot be used: {}. {}", index, gpu.name, cudaGetErrorString(status),
                               status == cudaErrorNoKernelImageForDevice || status == cudaErrorUnsupportedPtxVersion
                                   ? fmt::format("Build with -DCMAKE_CUDA_ARCHITECTURES={}", gpu.capability)
                                   : "See with nvidia-smi whether another job holds it"));
}

constexpr RuntimeModule functions{list_gpus, open_gpu, is_engine_only};

}  // namespace
}  // namespace ringfuse::cuda

RINGFUSE_EXPORT_MODULE(ringfuse::cuda::functions);
