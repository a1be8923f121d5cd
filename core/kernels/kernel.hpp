#pragma once

#include <variant>

#include <ringfuse/core/kernels/attention.hpp>
#include <ringfuse/core/kernels/dropout.hpp>
#include <ringfuse/core/kernels/elementwise.hpp>
#include <ringfuse/core/kernels/embedding.hpp>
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

using Convert = Unary<Identity>;

/// Everything that a device can compute. A back end that lacks one of these does not compile. Any size may be zero.
using AnyKernel =
    std::variant<Convert, Unary<Multiply>, Unary<Divide>, Unary<Relu>, Unary<Gelu>, Normalize,             //
                 Binary<ReluGradient>, Binary<GeluGradient>, Binary<AddScaled>, Dropout, Repack,           //
                 Unary<Tanh>, Binary<TanhGradient>, Binary<Product>,                                       //
                 Unary<Sigmoid>, Binary<SigmoidGradient>, Unary<Abs>, Binary<AbsGradient>,                 //
                 Unary<Exp>, Binary<ExpGradient>, Unary<Log>, Binary<LogGradient>,                         //
                 Unary<MultiplyByScalar>,                                                                  //
                 Unary<MeanGradient>, Binary<TargetError>, Binary<TargetErrorGradient>,                    //
                 Gemm, ColumnSum, Transpose, Embedding, EmbeddingGradient,                                 //
                 Convolution, MaxPool, MaxPoolGradient, MeanPool, MeanPoolGradient,                        //
                 LayerNorm, LayerNormGradient, ColumnMoments, ForEach<FinalizeBatchNormStats>, BatchNorm,  //
                 BatchNormSums, ForEach<FinalizeBatchNormGradient>, BatchNormGradient,                     //
                 Attention, AttentionGradient, Lstm, LstmGradient, CrossEntropy, CrossEntropyGradient,     //
                 InferenceLinear, CacheAppend, CachedAttention,                                            //
                 SegmentSquares, SegmentChecksums, SegmentRanges, DecideStep, ForEach<AdvanceBiasCorrections>,
                 ForEach<ComputeTrustRatios>,  //
                 Update<SgdRule>, Update<AdamRule<true>>, Update<AdamRule<false>>, Update<LambStepRule>>;

/// A class of its own, so that `Stream` can name it without this header.
struct Kernel : AnyKernel {
  using AnyKernel::AnyKernel;

  const AnyKernel& which() const { return *this; }
};

/// The FLOPs of a kernel's matrix products, without those that are masked or recomputed.
double flops_of(const Kernel& kernel);

}  // namespace ringfuse::kernels
