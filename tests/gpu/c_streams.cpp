// Calls the C interface on a GPU with the caller's own stream, which the host synchronizes only at the end.
// Usage: c_streams auto|nccl|mpi
// In a scaling study it then takes steps, until the study ends it.

#include <array>
#include <cstdio>
#include <string_view>

#include <cuda_runtime_api.h>

#include <ringfuse/comm/ringfuse.h>

namespace {

constexpr std::int64_t count = 5000;
constexpr std::size_t bytes = count * sizeof(float);

ringfuse_engine* engine = nullptr;

void check(ringfuse_status status) {
  if (status == RINGFUSE_OK) return;
  std::fprintf(stderr, "%s\n", ringfuse_error());
  ringfuse_abort(engine, 1);
}

void check(cudaError_t status) {
  if (status != cudaSuccess) ringfuse_abort(engine, 1);
}

float* on_gpu(std::size_t size) {
  void* memory = nullptr;
  check(cudaMalloc(&memory, size));
  return static_cast<float*>(memory);
}

void take_steps(const ringfuse_buffer& values, const ringfuse_call& call) {
  const ringfuse_job job{.size = sizeof job, .model = "sums", .flops_per_sample = 100};
  check(ringfuse_describe_job(engine, &job));
  while (true) {
    check(ringfuse_enter_phase(engine, RINGFUSE_BACKWARD));
    check(cudaMemsetAsync(values.data, 0, bytes, static_cast<cudaStream_t>(call.stream)));
    ringfuse_request* request = nullptr;
    check(ringfuse_all_reduce(engine, "values", &call, &values, &values, 1, &request));
    check(ringfuse_wait(request, call.stream));
    ringfuse_release(request);
    check(ringfuse_end_step(engine, 3, RINGFUSE_INPUT, values.gpu, call.stream, nullptr));
  }
}

}  // namespace

int main(int argc, char** argv) {
  const std::string_view transport = argc > 1 ? argv[1] : "auto";
  ringfuse_options options{.size = sizeof options};
  if (transport != "auto") options.gpu_transport = transport == "nccl" ? RINGFUSE_GPU_NCCL : RINGFUSE_GPU_MPI;
  check(ringfuse_open(&options, &engine));
  const int rank = ringfuse_rank(engine);
  const int size = ringfuse_size(engine);
  int gpus = 0;
  check(cudaGetDeviceCount(&gpus));
  check(cudaSetDevice(rank % gpus));
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithPriority(&stream, cudaStreamNonBlocking, 0));
  void* pinned = nullptr;
  check(cudaHostAlloc(&pinned, 2 * bytes, cudaHostAllocDefault));
  auto* host = static_cast<float*>(pinned);
  for (std::int64_t i = 0; i < count; ++i) host[i] = static_cast<float>(rank + i % 100);

  const std::int64_t all = count * size;
  const ringfuse_buffer values{on_gpu(bytes), &count, nullptr, 1, RINGFUSE_FP32, rank % gpus};
  const ringfuse_buffer gathered{on_gpu(size * bytes), &all, nullptr, 1, RINGFUSE_FP32, rank % gpus};
  const ringfuse_call call{.size = sizeof call, .stream = stream, .op = RINGFUSE_SUM, .wire = RINGFUSE_FP16};
  std::array<ringfuse_request*, 2> requests{};
  check(cudaMemcpyAsync(values.data, host, bytes, cudaMemcpyHostToDevice, stream));
  check(ringfuse_all_reduce(engine, "values", &call, &values, &values, 1, &requests.at(0)));
  check(ringfuse_wait(requests[0], stream));
  check(ringfuse_all_gather(engine, "sums", &call, &values, &requests.at(1)));
  check(ringfuse_wait(requests[1], stream));
  check(cudaMemsetAsync(values.data, 0, bytes, stream));
  check(ringfuse_copy_result(requests[1], &gathered, stream));
  for (ringfuse_request* request : requests) ringfuse_release(request);
  const float* last_part = static_cast<float*>(gathered.data) + all - count;
  check(cudaMemcpyAsync(host + count, last_part, bytes, cudaMemcpyDeviceToHost, stream));
  check(cudaStreamSynchronize(stream));

  int right = 0;
  const int sum_of_ranks = size * (size - 1) / 2;
  for (std::int64_t i = 0; i < count; ++i)
    right += host[count + i] == static_cast<float>(sum_of_ranks + i % 100 * size) ? 1 : 0;
  std::printf("%d are right\n", right);
  if (ringfuse_is_in_study(engine) != 0) take_steps(values, call);
  check(ringfuse_close(engine));
}
