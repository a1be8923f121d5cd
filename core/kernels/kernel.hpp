#pragma once

#include <variant>

#include <ringfuse/core/kernels/elementwise.hpp>
#include <ringfuse/core/kernels/loss.hpp>
#include <ringfuse/core/kernels/matrix.hpp>
#include <ringfuse/core/kernels/repack.hpp>
#include <ringfuse/core/kernels/update.hpp>
#include <ringfuse/core/kernels/window.hpp>

namespace ringfuse::kernels {

using Convert = Unary<Identity>;

/// Everything that a device can compute. A back end that lacks one of these does not compile. Any size may be zero.
using Kernel = std::variant<Convert, Unary<Multiply>, Unary<Divide>, Unary<Relu>,  //
                            Binary<ReluGradient>, Binary<AddScaled>, Repack,       //
                            Gemm, ColumnSum, Transpose,                            //
                            Convolution, MaxPool, MaxPoolGradient,                 //
                            CrossEntropy, CrossEntropyGradient,                    //
                            SegmentSquares, SegmentChecksums, JudgeStep, SgdUpdate>;

}  // namespace ringfuse::kernels
