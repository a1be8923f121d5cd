#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <utility>
#include <vector>

#include <ringfuse/core/autograd.hpp>
#include <ringfuse/core/strided.hpp>

namespace ringfuse {

/// An op in autograd's graph, or a parameter.
struct GraphNode {
  Shape shape;
  DType type = DType::fp32;
  Parameter* parameter = nullptr;                  ///< Set for a leaf, which has no backward function.
  std::vector<std::shared_ptr<GraphNode>> inputs;  ///< Null for an input that needs no gradient.
  std::function<void(Backward&)> backward;

  // Used during a backward pass.
  std::int64_t awaited_contributions = 0;
  Tensor gradient;
  Tensor addend;  ///< The latest of several contributions. It is added late, since an op may add it as it reads.
  std::vector<std::pair<Slice, Tensor>> slices;  ///< Contributions to slices, which have yet to be joined.
  std::int64_t elements_in_slices = 0;

  /// Unlinks in a loop: recursion would overflow the stack on a long unrolled sequence.
  ~GraphNode() {
    std::vector<std::shared_ptr<GraphNode>> orphans = std::move(inputs);
    while (!orphans.empty()) {
      const std::shared_ptr<GraphNode> node = std::move(orphans.back());
      orphans.pop_back();
      if (node.use_count() != 1) continue;
      for (auto& input : node->inputs) orphans.push_back(std::move(input));
      node->inputs.clear();
    }
  }
};

}  // namespace ringfuse
