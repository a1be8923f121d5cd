#pragma once

#include <functional>
#include <memory>

#include <ringfuse/core/autograd.hpp>

namespace ringfuse {

/// Activation recomputation for one forward pass, as PyTorch's non-reentrant `checkpoint`. A block records its graph as
/// usual. Its backward functions, which hold its activations, are then dropped, and running the block again makes them
/// anew. So backward takes the same path through the same graph, and gives the same bits.
class Recomputation {
 public:
  /// Calls `run` now, and `repeat` when backward first reaches one of its ops. Both must run the same ops on the same
  /// values. The latest block keeps its activations, since backward
  /// needs them first. A block inside another is only run.
  void run_block(const std::function<void()>& run, std::function<void()> repeat);

  /// How many blocks have been run.
  std::int64_t blocks() const { return blocks_; }

  /// Whether this thread is running a block for the second time.
  static bool is_repeating();

  /// Autograd calls it with each op that it records.
  static void note(const std::shared_ptr<GraphNode>& node);

 private:
  class Block;

  std::shared_ptr<Block> latest_;
  std::int64_t blocks_ = 0;
};

}  // namespace ringfuse
