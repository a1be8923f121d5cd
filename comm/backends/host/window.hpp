#pragma once

#include <memory>
#include <vector>

#include <ringfuse/comm/backends/host/reduction.hpp>
#include <ringfuse/comm/backends/host/ring_group.hpp>
#include <ringfuse/comm/backends/host/shared_slots.hpp>

namespace ringfuse::comm::host {

/// All-reduce through a node's shared memory. The node's values are folded at once and in the order of its ranks, so
/// they are rounded once, and alike wherever they lie.
class Window {
 public:
  using AcrossNodes = Task (*)(RingGroup&, const Reduction&, Flow&);

  /// Each of the node's first `rails` ranks folds a part of every round. All nodes have the same rails and slots.
  struct Layout {
    int ranks = 1;
    int own = 0;
    int rails = 1;
    std::int64_t slot_bytes = 0;
    std::int64_t rounds_in_a_segment = 1;

    std::int64_t slots_bytes() const { return SharedSlots::bytes_for(ranks, slot_bytes); }
    std::int64_t bytes() const { return 2 * slots_bytes(); }
  };

  Window(std::shared_ptr<std::byte> memory, const Layout& layout);

  /// For ranks that are all on this node.
  Task all_reduce(const Reduction& reduction);

  /// For several nodes. `rail` has the ranks that fold the same parts on the others; null on a rank that folds none.
  Task all_reduce(const Reduction& reduction, RingGroup* rail, AcrossNodes across_nodes);

 private:
  class Rounds;

  Task post_inputs(const Rounds& rounds);
  Task fold_everything(const Rounds& rounds);
  Task fold_into_results(const Rounds& rounds);
  Task fold_into_partials(const Rounds& rounds, Flow& flow);
  Task post_partials(const Rounds& rounds, const Flow& flow);
  Task unpack_results(const Rounds& rounds, bool own_too);
  void fold(const Reduction& reduction, Range round, Range part, std::byte* wire);

  std::shared_ptr<std::byte> memory_;
  Layout layout_;
  SharedSlots inputs_;
  SharedSlots results_;
  std::vector<Partial> terms_;
  std::vector<std::byte> partials_;  ///< This rank's parts of a segment, one after the other, while they cross nodes.
};

}  // namespace ringfuse::comm::host
