#pragma once

#include <ringfuse/core/cpu/onednn_kernels.hpp>

namespace ringfuse::cpu {

/// Chooses the fastest kernel for each product and convolution. It serves one thread at a time.
class DenseExecutor {
 public:
  DenseExecutor(Team team, MemoryPool& scratch);

  void run(const kernels::Gemm& gemm);
  void run(const kernels::BatchedGemm& products);
  void run(const kernels::Convolution& conv);

 private:
  /// Our kernels do not use AMX, which is several times as fast as vectors.
  bool suits_amx(DType type) const { return has_amx_ && type == DType::bf16; }

  Team team_;
  MemoryPool& scratch_;
  bool has_amx_;
  std::function<void(const kernels::Gemm&)> onednn_gemm_;
  std::function<void(const kernels::Convolution&)> onednn_convolution_;
};

}  // namespace ringfuse::cpu
