#pragma once

#include <cstddef>
#include <cstdint>
#include <numeric>
#include <span>
#include <string>
#include <vector>

#include <ringfuse/comm/backends/task.hpp>
#include <ringfuse/comm/collective.hpp>
#include <ringfuse/core/kernels/repack.hpp>

// The backends do the actual communication. A bucket of gradients is reduced in:
//   host memory        HostBackend::all_reduce in host/host_backend.cpp. Within a node it uses
//                      host/shared_memory_all_reduce.cpp, and between nodes host/ring.cpp or host/doubling.cpp. They
//                      all add values with host/reduction.cpp.
//   GPU, with NCCL     NcclBackend::reduce in nccl/nccl_backend.cpp, which calls ncclAllReduce.
//   GPU, without NCCL  staged_backend.cpp, which copies to pinned memory and runs the host backend.
// mpi/ is not a Backend: it provides the Transport that carries the host backend's messages.

namespace ringfuse::comm {

/// A contiguous buffer: input address, output address and element count.
using Piece = kernels::Repack::Piece;

/// One collective whose buffers are ready. A "member" is a rank's index among the ranks that take part.
struct Work {
  Collective collective = Collective::all_reduce;
  Arithmetic arithmetic;

  /// An all-reduce treats any number of pieces as one array. Other collectives have one piece, with the input's count.
  std::vector<Piece> pieces;

  /// Element counts by member, for consecutive blocks. `send_counts` divides the input of a reduce-scatter or
  /// all-to-all, and `receive_counts` the output of an all-gather or all-to-all.
  std::vector<std::int64_t> send_counts;
  std::vector<std::int64_t> receive_counts;

  std::int64_t output_count = 0;  ///< Unused by an all-reduce.
  int root = 0;                   ///< A member index, not a rank.

  /// Timing decided which pieces were fused, so an element's rounding should not depend on its offset.
  bool is_fused = false;

  /// For an all-to-all whose blocks are not consecutive: each member's address. Either may be empty.
  std::vector<std::byte*> send_places{};
  std::vector<std::byte*> receive_places{};

  using Blocks = std::vector<std::span<std::byte>>;
  Blocks sent_blocks() const { return blocks(const_cast<void*>(pieces[0].from), send_counts, send_places); }
  Blocks received_blocks() const { return blocks(pieces[0].to, receive_counts, receive_places); }

  std::int64_t count() const {
    std::int64_t sum = 0;
    for (const Piece& piece : pieces) sum += piece.count;
    return sum;
  }

  /// The size of the whole array on the wire, which for an all-gather is its output.
  std::int64_t whole_wire_bytes() const {
    const std::int64_t gathered = std::accumulate(receive_counts.begin(), receive_counts.end(), std::int64_t{0});
    return (collective == Collective::all_gather ? gathered : count()) * size_of(arithmetic.wire);
  }

 private:
  Blocks blocks(void* start, const std::vector<std::int64_t>& counts, const std::vector<std::byte*>& places) const {
    Blocks all(counts.size());
    auto* next = static_cast<std::byte*>(start);
    for (std::size_t member = 0; member < counts.size(); ++member) {
      const auto bytes = static_cast<std::size_t>(counts[member] * size_of(arithmetic.type));
      all[member] = {places.empty() ? next : places[member], bytes};
      next = all[member].data() + bytes;
    }
    return all;
  }
};

/// Runs the collectives of one process set on one kind of memory, with bit-identical results on all members. All
/// members run the same collectives in the same order, one at a time. The destructor aborts what is in flight, without
/// waiting for other ranks.
class Backend {
 public:
  virtual ~Backend() = default;

  /// `work` must outlive the task. On a GPU, the task ends once everything is queued on the backend's stream.
  virtual Task run(const Work& work) = 0;

  /// Throws if queued work has failed.
  virtual void check() {}

  /// Such as "shared memory" or "NCCL 2.28.9 (any algorithm)". Final after the first all-reduce.
  virtual std::string description() const = 0;
};

}  // namespace ringfuse::comm
