#pragma once

#include <array>

#include <ringfuse/core/cuda/cudnn_plans.hpp>
#include <ringfuse/core/kernels/attention.hpp>
#include <ringfuse/core/kernels/window.hpp>

// The graphs that we give to cuDNN. Each function throws an Error if cuDNN does not support the graph on that GPU.

namespace ringfuse::cuda {

/// It reads only the sizes and the input's type. The plans' tensors are the input, the weight and the output.
std::unique_ptr<Plans> plan_convolution(const kernels::Convolution& convolution, bool tf32, const PlanTarget& target);

/// The layout of an attention tensor as cuDNN takes it: [batch, heads, length, the rest], with strides in elements.
struct HeadLayout {
  std::array<std::int64_t, 4> sizes;
  std::array<std::int64_t, 4> strides;
};

struct AttentionGraph {
  /// The tensors, in their order. A gradient is laid out as its tensor is.
  enum Tensor : std::uint8_t { q, k, v, out, log_sums, kept, out_gradient, q_gradient, k_gradient, v_gradient, count };

  AttentionGraph(const kernels::Attention& attention, bool for_gradient);

  DType type;
  bool is_gradient;
  bool is_causal;
  float scale;
  float dropout_rate;  ///< If it is 0, as it must be for a gradient, there is no `kept`.
  std::array<HeadLayout, kept + 1> layouts;
};

/// The only code that needs cuDNN's frontend. The tests' emulator has its own.
std::unique_ptr<Plans> plan_attention(const AttentionGraph& graph, const PlanTarget& target);

}  // namespace ringfuse::cuda
