#pragma once

#include <memory>

#include <ringfuse/core/cuda/executors.hpp>
#include <ringfuse/core/cuda/modules.hpp>

namespace ringfuse::cuda {

/// Runs GEMM and convolution: cuBLAS or cuDNN computes the product, and our own kernels pad it and add the bias and
/// ReLU. Each library is loaded on first use.
class DenseExecutor {
 public:
  DenseExecutor(Stream& stream, const Gpu& gpu) : stream_(stream), gpu_(gpu) {}

  void run(const Queue& queue, const kernels::Gemm& gemm);
  void run(const Queue& queue, const kernels::Convolution& convolution);

  /// Batched GEMM, for contiguous matrices that are all aligned to 16 bytes, without a bias or an activation.
  void run_batch(const kernels::Gemm& gemm, std::int64_t batch);

  void allow_tf32() { tf32_ = true; }

 private:
  void run_with_gelu(const Queue& queue, const kernels::Gemm& gemm);
  bool call_library(const kernels::Gemm& gemm, std::int64_t batch);
  bool multiply(const Queue& queue, const kernels::Gemm& gemm, DType result_type);

  Stream& stream_;
  const Gpu& gpu_;
  bool tf32_ = false;
  std::unique_ptr<GemmLibrary> gemm_;
  std::unique_ptr<ConvolutionLibrary> convolution_;
};

}  // namespace ringfuse::cuda
