#pragma once

#include <ringfuse/core/cuda/general_executors.hpp>
#include <ringfuse/core/cuda/norm_executors.hpp>
#include <ringfuse/core/cuda/window_executors.hpp>
#include <ringfuse/core/kernels/kernel.hpp>

// Launches our own kernels. None uses atomics, and each adds in an order that follows from the shapes alone.

namespace ringfuse::cuda {

/// out[r, c] = in[r, c] + bias[c], then ReLU if asked: what follows a library's product. `out` may be `in`.
struct Epilogue {
  kernels::Operand in;
  kernels::Operand bias;  ///< Optional.
  kernels::Operand out;
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  bool relu = false;
};

struct MatrixSize {
  std::int64_t rows = 0;
  std::int64_t columns = 0;

  RINGFUSE_FORMULA std::int64_t count() const { return rows * columns; }
  bool operator==(const MatrixSize&) const = default;
};

/// Copies a matrix into one of another size, with zeros where it has no value.
struct Resize {
  kernels::Operand in;
  MatrixSize in_size;
  kernels::Operand out;
  MatrixSize out_size;
};

/// elementwise.cu instantiates these for each formula in the list of kernels.
template <class Formula>
void execute(const Queue& queue, const kernels::Unary<Formula>& map);
template <class Formula>
void execute(const Queue& queue, const kernels::Binary<Formula>& map);
template <class Formula>
void execute(const Queue& queue, const kernels::ForEach<Formula>& each);

/// update.cu instantiates this for each rule.
template <class Rule>
void execute(const Queue& queue, const kernels::Update<Rule>& update);

void execute(const Queue& queue, const Epilogue& epilogue);
void execute(const Queue& queue, const Resize& resize);
void execute(const Queue& queue, const kernels::Repack& repack);
void execute(const Queue& queue, const kernels::ColumnSum& sum);
void execute(const Queue& queue, const kernels::Transpose& transpose);
void execute(const Queue& queue, const kernels::Dropout& dropout);
void execute(const Queue& queue, const kernels::Normalize& normalize);
void execute(const Queue& queue, const kernels::SwiGlu& swiglu);
void execute(const Queue& queue, const kernels::SwiGluGradient& gradient);
void execute(const Queue& queue, const kernels::RotaryAngles& angles);
void execute(const Queue& queue, const kernels::Rotary& rotary);
void execute(const Queue& queue, const kernels::Embedding& embedding);
void execute(const Queue& queue, const kernels::EmbeddingGradient& gradient);
void execute(const Queue& queue, const kernels::CacheAppend& append);
void execute(const Queue& queue, const kernels::CachedAttention& attention);
void execute(const Queue& queue, const kernels::CrossEntropy& loss);
void execute(const Queue& queue, const kernels::CrossEntropyGradient& loss);
void execute(const Queue& queue, const kernels::SegmentSquares& squares);
void execute(const Queue& queue, const kernels::SegmentChecksums& checksums);
void execute(const Queue& queue, const kernels::DecideStep& decision);
void execute(const Queue& queue, const kernels::SegmentRanges& ranges);

}  // namespace ringfuse::cuda
