#pragma once

#include <variant>

#include <ringfuse/core/kernels/attention.hpp>
#include <ringfuse/core/kernels/dropout.hpp>
#include <ringfuse/core/kernels/elementwise.hpp>
#include <ringfuse/core/kernels/embedding.hpp>
#include <ringfuse/core/kernels/general.hpp>
#include <ringfuse/core/kernels/inference.hpp>
#include <ringfuse/core/kernels/loss.hpp>
#include <ringfuse/core/kernels/lstm.hpp>
#include <ringfuse/core/kernels/matrix.hpp>
#include <ringfuse/core/kernels/norm.hpp>
#include <ringfuse/core/kernels/repack.hpp>
#include <ringfuse/core/kernels/update.hpp>
#include <ringfuse/core/kernels/update_rules.hpp>
#include <ringfuse/core/kernels/window.hpp>

namespace ringfuse::kernels {

/// Everything that a device can compute. A back end that lacks one of these does not compile. Any size may be zero.
using AnyKernel = decltype(ElementwiseKernels() + GeneralKernels() + MatrixKernels() + EmbeddingKernels() +
                           WindowKernels() + NormKernels() + AttentionKernels() + LstmKernels() + LossKernels() +
                           InferenceKernels() + UpdateKernels() + List<Dropout, Repack>())::As<std::variant>;

/// A class of its own, so that `Stream` can name it without this header.
struct Kernel : AnyKernel {
  using AnyKernel::AnyKernel;

  const AnyKernel& which() const { return *this; }
};

/// The FLOPs of a kernel's matrix products, without those that are masked or recomputed.
double flops_of(const Kernel& kernel);

}  // namespace ringfuse::kernels
