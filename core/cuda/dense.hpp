#pragma once

#include <memory>

#include <ringfuse/core/cuda/executors.hpp>
#include <ringfuse/core/cuda/modules.hpp>

namespace ringfuse::cuda {

/// Makes the two dense kernels out of a library's bare product and our own kernels. A library is loaded on first use.
class DenseExecutor {
 public:
  explicit DenseExecutor(Stream& stream) : stream_(stream) {}

  void run(const Queue& queue, const kernels::Gemm& gemm);
  void run(const Queue& queue, const kernels::Convolution& convolution);

 private:
  bool multiply(const Queue& queue, kernels::Gemm gemm, DType result_type);

  Stream& stream_;
  std::unique_ptr<GemmLibrary> gemm_;
  std::unique_ptr<ConvolutionLibrary> convolution_;
};

}  // namespace ringfuse::cuda
