#pragma once

#include <memory>
#include <span>
#include <vector>

#include <ringfuse/comm/backends/host/reduction.hpp>
#include <ringfuse/comm/backends/host/ring_group.hpp>
#include <ringfuse/comm/backends/host/shared_slots.hpp>

namespace ringfuse::comm::host {

/// All-reduce through a node's shared memory (`--algorithm window` and `hierarchical`). The node's values are reduced
/// in one pass in rank order, so they are rounded once, and in the same way at any offset.
class SharedMemoryAllReduce {
 public:
  using AcrossNodes = Task (*)(RingGroup&, const Reduction&, PipelineProgress&);

  /// Each of the node's first `rails` ranks reduces one part of every round. The ranks that have the same part on all
  /// nodes form a rail, which all-reduces it across the nodes. All nodes have the same rails and slot size.
  struct Layout {
    int ranks = 1;
    int own = 0;
    int rails = 1;
    std::int64_t slot_bytes = 0;
    std::int64_t rounds_per_pass = 1;

    std::int64_t slots_bytes() const { return SharedSlots::bytes_for(ranks, slot_bytes); }
    std::int64_t bytes() const { return 2 * slots_bytes(); }
  };

  SharedMemoryAllReduce(std::shared_ptr<std::byte> memory, const Layout& layout);

  /// The all-reduce of a single node.
  Task all_reduce(const Reduction& reduction);

  /// The hierarchical all-reduce. `rail` is this rank's rail, or null if it is on none.
  Task all_reduce(const Reduction& reduction, RingGroup* rail, AcrossNodes across_nodes);

  /// The two halves of a single node's all-reduce. `blocks` has each rank's part: in elements for the reduce-scatter,
  /// and in bytes for the all-gather, whose own block must already be in `whole`.
  Task reduce_scatter(const Reduction& reduction, std::span<const Range> blocks);
  Task all_gather(std::byte* whole, std::span<const Range> blocks);

 private:
  class Rounds;

  Task post_inputs(const Rounds& rounds);
  Task reduce_whole_rounds(const Rounds& rounds);
  Task reduce_into_results(const Rounds& rounds);
  Task reduce_into_partials(const Rounds& rounds, PipelineProgress& pipeline);
  Task post_partials(const Rounds& rounds, const PipelineProgress& pipeline);
  Task unpack_results(const Rounds& rounds, bool includes_own);
  Task post_blocks(const Reduction& reduction, std::span<const Range> blocks, std::int64_t piece_size);
  Task reduce_own_block(const Reduction& reduction, std::span<const Range> blocks, std::int64_t piece_size);
  Task post_own_block(const std::byte* whole, std::span<const Range> blocks);
  Task copy_other_blocks(std::byte* whole, std::span<const Range> blocks);
  void reduce_slots(const Reduction& reduction, Range round, Range part, std::byte* wire);

  std::shared_ptr<std::byte> memory_;
  Layout layout_;
  SharedSlots inputs_;
  SharedSlots results_;
  std::vector<Partial> terms_;
  std::vector<std::byte> partials_;  ///< This rank's parts of one pass, concatenated, while they cross the network.
};

}  // namespace ringfuse::comm::host
