#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <sstream>
#include <vector>

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <nvtx3/nvToolsExt.h>

#include "emulator/machine.hpp"

// Devices, errors and the trace.

namespace emulator {
namespace {

thread_local int current_device = -1;
thread_local std::vector<std::string> ranges;

std::vector<int> visible_gpus() {
  const int count = std::stoi(setting("RINGFUSE_EMULATOR_GPUS", "4"));
  std::istringstream list(setting("CUDA_VISIBLE_DEVICES", "0,1,2,3,4,5,6,7"));
  std::vector<int> gpus;
  for (int gpu = 0; list >> gpu && gpu >= 0 && gpu < count; list.ignore()) gpus.push_back(gpu);
  return gpus;
}

bool has_fault(const char* name) { return setting("RINGFUSE_EMULATOR_FAULT") == name; }

int push_range(const char* name) {
  ranges.emplace_back(name);
  const Call call("begin", name);
  return 0;
}

int pop_range() {
  const Call call("end", ranges.back());
  ranges.pop_back();
  return 0;
}

}  // namespace

void fail(const std::string& what) {
  (void)std::fprintf(stderr, "emulated GPU: %s\n", what.c_str());
  std::abort();
}

std::string setting(const char* name, const char* fallback) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : fallback;
}

std::mutex& big_lock() {
  static std::mutex lock;
  return lock;
}

bool is_dry() {
  static const bool dry = !setting("RINGFUSE_EMULATOR_DRY").empty();
  return dry;
}

void trace(const char* name, const std::string& subject, const Cost& cost) {
  static std::ofstream file(setting("RINGFUSE_EMULATOR_TRACE"));
  if (!file) return;
  file << name << '\t' << subject << '\t';
  for (const std::string& range : ranges) file << '/' << range;
  file << '\t' << cost.what << '\t' << cost.bytes << '\t' << cost.flops << '\n' << std::flush;
}

Call::Call(const char* name, const std::string& subject, const Cost& cost) : lock_(big_lock()) {
  trace(name, subject, cost);
}

int current_gpu() {
  // CUDA would take device 0, which is right for one rank of a node only.
  require(current_device >= 0, "this thread has not called cudaSetDevice");
  return visible_gpus()[current_device];
}

float read(const void* data, cudaDataType type, std::size_t index) {
  if (type == CUDA_R_32F) return static_cast<const float*>(data)[index];
  if (type == CUDA_R_16F) return __half2float(static_cast<const __half*>(data)[index]);
  return __bfloat162float(static_cast<const __nv_bfloat16*>(data)[index]);
}

void write(void* data, cudaDataType type, std::size_t index, float value) {
  if (type == CUDA_R_32F) static_cast<float*>(data)[index] = value;
  if (type == CUDA_R_16F) static_cast<__half*>(data)[index] = __float2half_rn(value);
  if (type == CUDA_R_16BF) static_cast<__nv_bfloat16*>(data)[index] = __float2bfloat16_rn(value);
}

}  // namespace emulator

using emulator::has_fault;

extern "C" {

cudaError_t cudaDriverGetVersion(int* version) {
  *version = has_fault("old-driver") ? 11040 : CUDART_VERSION;
  return cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int* count) {
  if (has_fault("old-driver")) return cudaErrorInsufficientDriver;
  if (emulator::visible_gpus().empty()) return cudaErrorNoDevice;
  *count = static_cast<int>(emulator::visible_gpus().size());
  return cudaSuccess;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device) {
  *properties = {.name = "Emulated GPU"};
  properties->multiProcessorCount = 132;
  properties->uuid.bytes[15] = static_cast<char>(emulator::visible_gpus().at(device));
  properties->pciBusID = has_fault("mig") ? 0 : emulator::visible_gpus().at(device);
  properties->major = has_fault("sm_70") || has_fault("sm_75") ? 7 : 9;
  properties->minor = has_fault("sm_75") ? 5 : 0;
  std::size_t free = 0;
  return cudaMemGetInfo(&free, &properties->totalGlobalMem);
}

cudaError_t cudaSetDevice(int device) {
  if (has_fault("busy")) return cudaErrorDevicesUnavailable;
  emulator::require(device >= 0 && device < std::ssize(emulator::visible_gpus()), "cudaSetDevice: no such device");
  emulator::current_device = device;
  return cudaSuccess;
}

cudaError_t cudaGetLastError() { return cudaSuccess; }

const char* cudaGetErrorString(cudaError_t error) {
  return error == cudaErrorDevicesUnavailable ? "CUDA-capable device(s) is/are busy or unavailable" : "emulated error";
}

/// NVTX calls this in the library that NVTX_INJECTION64_PATH names, as it does in a profiler's.
int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t export_table) {
  NvtxFunctionTable table = nullptr;
  unsigned size = 0;
  static_cast<const NvtxExportTableCallbacks*>(export_table(NVTX_ETID_CALLBACKS))
      ->GetModuleFunctionTable(NVTX_CB_MODULE_CORE, &table, &size);
  *table[NVTX_CBID_CORE_RangePushA] =
      reinterpret_cast<NvtxFunctionPointer>(reinterpret_cast<void*>(emulator::push_range));
  *table[NVTX_CBID_CORE_RangePop] = reinterpret_cast<NvtxFunctionPointer>(reinterpret_cast<void*>(emulator::pop_range));
  return 1;
}

}  // extern "C"
