#include <array>
#include <vector>

#include <gtest/gtest.h>

#include "emulator/language.hpp"

// Tests that the emulator catches the mistakes that it is there for.

namespace {

class Emulator : public ::testing::Test {
 public:
  Emulator() {
    cudaSetDevice(0);
    for (cudaStream_t* each : {&stream, &other}) cudaStreamCreateWithPriority(each, cudaStreamNonBlocking, 0);
    cudaMalloc(reinterpret_cast<void**>(&values), bytes);
  }

  ~Emulator() override {
    for (cudaStream_t each : {stream, other}) cudaStreamDestroy(each);
  }

  void launch(void (*kernel)(int*), int* data) const {
    const cudaLaunchConfig_t config{.gridDim = dim3(1), .blockDim = dim3(64), .stream = stream};
    cudaLaunchKernelEx(&config, kernel, data);
  }

  std::array<int, 64> read_on(cudaStream_t which) const {
    std::array<int, 64> copy{};
    cudaMemcpyAsync(copy.data(), values, bytes, cudaMemcpyDeviceToHost, which);
    return copy;
  }

  static constexpr std::size_t bytes = 64 * sizeof(int);
  cudaStream_t stream = nullptr;
  cudaStream_t other = nullptr;
  int* values = nullptr;
};

template <bool HasBarrier>
__global__ void reverse(int* out) {
  __shared__ int shared[64];
  shared[threadIdx.x] = static_cast<int>(threadIdx.x) + 1;
  if (HasBarrier) __syncthreads();
  out[threadIdx.x] = shared[63 - threadIdx.x];
}

TEST_F(Emulator, AMissingBarrierGivesAWrongResult) {
  launch(reverse<true>, values);
  const std::array<int, 64> right = read_on(stream);
  EXPECT_TRUE(right[0] == 64 && right[63] == 1);
  launch(reverse<false>, values);
  EXPECT_NE(read_on(stream), right);
}

TEST_F(Emulator, AMissingWaitGivesAWrongResult) {
  cudaEvent_t event = nullptr;
  cudaEventCreateWithFlags(&event, 0);
  launch(reverse<true>, values);
  cudaEventRecord(event, stream);
  EXPECT_EQ(read_on(other)[0], -1);
  cudaStreamWaitEvent(other, event, 0);
  EXPECT_EQ(read_on(other)[0], 64);
  cudaEventDestroy(event);
}

TEST_F(Emulator, TheHostAndTheDeviceCannotTouchEachOthersMemory) {
  EXPECT_DEATH(*static_cast<volatile int*>(values) = 1, "");
#if __has_builtin(__builtin_clear_padding)
  EXPECT_DEATH(launch(reverse<true>, std::vector<int>(64).data()), "host pointer");
#endif
}

TEST_F(Emulator, AWritePastAnAllocationIsFound) {
  launch(reverse<true>, values + 1);
  EXPECT_DEATH(cudaFree(values), "past an allocation");
}

TEST_F(Emulator, DivergenceBeforeAShuffleOrABarrierIsFound) {
  const auto run = [&](void (*kernel)(int*)) {
    launch(kernel, values);
    cudaStreamSynchronize(stream);
  };
  EXPECT_DEATH(run([](int* out) { out[threadIdx.x] = threadIdx.x == 3 ? 0 : __shfl_xor_sync(0xFFFFFFFFU, 1, 1); }),
               "shuffle");
  EXPECT_DEATH(run([](int* /*out*/) { threadIdx.x < 32 ? __syncthreads() : void(); }), "__syncthreads");
}

}  // namespace
