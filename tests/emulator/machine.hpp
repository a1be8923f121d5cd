#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <mutex>
#include <string>

#include <cuda_runtime_api.h>
#include <library_types.h>

// A GPU for the tests. This library defines the C functions of CUDA, cuBLASLt, cuDNN and NCCL that ringfuse calls, and
// runs the product's own kernels on the CPU. Whatever breaks a documented contract ends the process with a message.
//
//   RINGFUSE_EMULATOR_SCHEDULE  when queued work runs: "late" (only when the host waits for it, and then only what it
//                               depends on), "eager" (at once), or a number that seeds a random order
//   RINGFUSE_EMULATOR_GPUS      how many there are (4); CUDA_VISIBLE_DEVICES picks among them
//   RINGFUSE_EMULATOR_MIB       the memory of each (8192)
//   RINGFUSE_EMULATOR_GEMM_MS   how long launching a matrix product holds its thread up (0), as a full queue would
//   RINGFUSE_EMULATOR_FAULT     "busy", "sm_70", "sm_75", "old-driver"; "mig" (the GPUs are slices of one); "plans"
//                               (all of cuDNN's fail); "link" or "hang" (NCCL's 22nd collective never ends, with an
//                               error or without)
//   RINGFUSE_EMULATOR_BROKEN    kernels do nothing if the trace's name for them contains this
//   RINGFUSE_EMULATOR_NCCL      the version to pose as, as in 22304
//   RINGFUSE_EMULATOR_TRACE     a file for a line on each call, with tabs between its name, its stream or event, the
//                               thread's NVTX ranges, and the three parts of its Cost
//   RINGFUSE_EMULATOR_DRY       if set, nothing is computed and device memory reads as zeros, so real sizes are quick.
//                               The trace then has a line "in use" with the bytes allocated, after each cudaMalloc
//   RINGFUSE_EMULATOR_AUDIT     if set, each kernel adds a line "touched" to the trace. Its subject is the bytes of the
//                               pages that the kernel read and wrote

namespace emulator {

[[noreturn]] void fail(const std::string& what);

inline void require(bool holds, const char* what) {
  if (!holds) fail(what);
}

std::string setting(const char* name, const char* fallback = "");

bool is_dry();

/// The memory traffic and the arithmetic of one launch.
struct Cost {
  std::string what;
  std::int64_t bytes = 0;
  std::int64_t flops = 0;
};

/// Writes a line to the trace. The caller must hold `big_lock`.
void trace(const char* name, const std::string& subject, const Cost& cost);

/// Takes the lock and traces the call. Every entry point holds one while it runs.
class Call {
 public:
  explicit Call(const char* name, const std::string& subject = "-", const Cost& cost = {});

 private:
  std::scoped_lock<std::mutex> lock_;
};

/// The index of the calling thread's current device among all GPUs of the machine.
int current_gpu();

/// Queues work on a stream of the current device. Work returns false to be tried again later.
void enqueue(cudaStream_t stream, std::function<bool()> work);

/// Like `enqueue`, for arithmetic on device memory, which a dry run leaves out.
void compute(cudaStream_t stream, std::function<void()> work);
std::string name_of(cudaStream_t stream);

/// Runs all streams to their ends. It lets other threads call while it waits.
void drain_all();
void drain(cudaStream_t stream);

/// Whether the bytes lie in one allocation.
bool is_device_memory(const void* data, std::size_t bytes);
bool is_pinned_memory(const void* data, std::size_t bytes);

/// Device memory can be touched only while one of these exists.
class DeviceAccess {
 public:
  DeviceAccess();
  ~DeviceAccess();
};

/// Copies from device memory at once. It takes the lock.
void peek(void* to, const void* from, std::size_t bytes);

/// Runs work that has no DeviceAccess, and counts the pages that it reads and those that it writes.
std::int64_t bytes_touched_by(const std::function<void()>& work);

std::mutex& big_lock();

// For the libraries' stand-ins: values of any floating type.
float read(const void* data, cudaDataType type, std::size_t index);
void write(void* data, cudaDataType type, std::size_t index, float value);

/// Cuts the significand off after ten bits, the least that TF32 keeps.
inline float to_tf32(float value) { return std::bit_cast<float>(std::bit_cast<std::uint32_t>(value) & 0xFFFFE000U); }

inline const char* name_of(cudaDataType type) {
  return type == CUDA_R_32F ? "fp32" : (type == CUDA_R_16F ? "fp16" : "bf16");
}
inline std::size_t size_of(cudaDataType type) { return type == CUDA_R_32F ? 4 : 2; }

}  // namespace emulator
