#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include <ringfuse/comm/backends/task.hpp>
#include <ringfuse/comm/collective.hpp>
#include <ringfuse/core/kernels/repack.hpp>

namespace ringfuse::comm {

using Piece = kernels::Repack::Piece;

/// One collective, on memory that is ready for it. A member is a rank's place among those that take part.
struct Work {
  Collective collective = Collective::all_reduce;
  Arithmetic arithmetic;

  /// An all-reduce has any number, and treats them as one array. The others have one, whose count is that of the input.
  std::vector<Piece> pieces;

  /// Elements for each member, one after the other. In the input, for reduce-scatter and all-to-all; in the output, for
  /// all-gather and all-to-all.
  std::vector<std::int64_t> sent;
  std::vector<std::int64_t> received;

  std::int64_t output_count = 0;  ///< Except for an all-reduce.
  int root = 0;                   ///< A member.

  /// The pieces were put together by timing, so a value's rounding should not depend on where it lies among them.
  bool is_fused = false;

  std::int64_t count() const {
    std::int64_t sum = 0;
    for (const Piece& piece : pieces) sum += piece.count;
    return sum;
  }
};

/// Runs the collectives of one set of ranks on one kind of memory, and leaves the same bits on all of them. The members
/// run the same works in the same order, one at a time. Destroying it ends what is in flight, without the others.
class Backend {
 public:
  virtual ~Backend() = default;

  /// The work outlives the task. On a GPU the task ends once all is queued on the stream that the backend was made
  /// with.
  virtual Task run(const Work& work) = 0;

  /// Throws if queued work has failed.
  virtual void check() {}

  /// As in "shared memory" or "NCCL 2.28.9 (any algorithm)". It is settled by the first all-reduce.
  virtual std::string description() const = 0;
};

}  // namespace ringfuse::comm
