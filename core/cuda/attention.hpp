#pragma once

#include <memory>

#include <ringfuse/core/cuda/executors.hpp>
#include <ringfuse/core/cuda/modules.hpp>

namespace ringfuse::cuda {

class DenseExecutor;

/// Runs attention fused by cuDNN where it can, and otherwise as cuBLAS products and our own kernels. Both save the same
/// log sums, so backward need not take the same path as forward.
class AttentionExecutor {
 public:
  AttentionExecutor(Stream& stream, const Gpu& gpu, DenseExecutor& dense) : stream_(stream), gpu_(gpu), dense_(dense) {}

  /// Runs the forward pass if `work` has no `upstream`, and the backward pass if it has.
  void run(const Queue& queue, const kernels::AttentionGradient& work);

  const AttentionPath& path() const { return path_; }

 private:
  bool try_fused(const Queue& queue, const kernels::AttentionGradient& work);
  bool load_library();
  void note_unfused(const std::string& reason, bool is_slow);

  Stream& stream_;
  const Gpu& gpu_;
  DenseExecutor& dense_;
  std::unique_ptr<AttentionLibrary> library_;
  std::string why_no_library_;
  AttentionPath path_;
};

void run_unfused(const Queue& queue, DenseExecutor& dense, const kernels::AttentionGradient& work);

/// kept[sample, head, query, key] is 1 where dropout keeps that weight, and else 0. It is our own mask, not cuDNN's, so
/// that a sample loses the same weights on any device and on any number of ranks.
struct AttentionMask {
  kernels::Attention attention;
  kernels::Operand kept;
};

/// A range of heads, counted over all sequences. Their matrices are padded with zeros to multiples of 8, for tensor
/// cores.
struct Heads {
  kernels::Attention attention;
  std::int64_t first = 0;
  std::int64_t count = 0;
  std::int64_t length = 0;  ///< Padded, as is `size`.
  std::int64_t size = 0;
};

/// Where the queries, the keys, the values or the output lie among each token's values.
struct HeadPart {
  kernels::Operand first;
  std::int64_t token_size = 0;
  std::int64_t group_size = 1;  ///< The query heads that share one such head.
};

/// Copies between a part and `matrices` [count, length, size]. On the way back it adds up the heads that share one.
struct HeadCopy {
  Heads heads;
  HeadPart part;
  kernels::Operand matrices;
  bool to_matrices = true;
};

/// Maps unscaled scores [count, length, length] to weights after dropout. Without `weight_gradients` it writes the log
/// sums; with them it reads the log sums, and also writes the unscaled scores' gradient.
struct AttentionSoftmax {
  Heads heads;
  const float* scores = nullptr;
  kernels::Operand weights;
  const float* weight_gradients = nullptr;
  kernels::Operand score_gradients{};
};

void execute(const Queue& queue, const AttentionMask& mask);
void execute(const Queue& queue, const HeadCopy& copy);
void execute(const Queue& queue, const AttentionSoftmax& softmax);

}  // namespace ringfuse::cuda
