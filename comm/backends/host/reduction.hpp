#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include <ringfuse/comm/backends/backend.hpp>
#include <ringfuse/core/cpu/combine.hpp>
#include <ringfuse/core/shape.hpp>

namespace ringfuse::comm::host {

/// A partial result that covers some of the ranks, in the wire type. An average on a 16-bit wire is carried as the
/// running mean: a sum would overflow, and values divided beforehand would underflow. Other wire types have the range
/// for a sum, which is exact more often and is divided once it covers all ranks.
struct Partial {
  const std::byte* wire = nullptr;  ///< Null stands for this rank's input, read in place.
  int ranks = 1;
};

/// The arithmetic of one reduction, which all host algorithms share: scaling, conversion to and from the wire type, and
/// the reduce op itself. Each call handles a range of elements.
class Reduction {
 public:
  /// `pieces` must outlive the object. The outputs start at element `first_output`, as a reduce-scatter needs.
  Reduction(const Arithmetic& arithmetic, int ranks, std::span<const Piece> pieces, std::int64_t first_output = 0);

  /// The remaining stage of this reduction, in place on partial results that are already in the wire type.
  Reduction over_partials(const Piece& partials) const;

  std::int64_t count() const { return count_; }
  std::int64_t bytes_of(std::int64_t elements) const { return elements * size_of(arithmetic_.wire); }
  std::int64_t elements_in(std::int64_t bytes) const { return bytes / size_of(arithmetic_.wire); }

  void pack(Range range, std::byte* wire) const;
  void unpack(const std::byte* wire, Range range) const;

  /// These return the input or output itself if it can serve as the message, which saves a copy. Otherwise they return
  /// `scratch`, into which `send_buffer` packs the input.
  const std::byte* send_buffer(Range range, std::byte* scratch) const;
  std::byte* receive_buffer(Range range, std::byte* scratch) const;

  /// Reduces the partials in order into `wire`, which may be null or one of them. If they cover all ranks, it also
  /// unpacks the result, rounded to the wire type, so that this rank holds the same bits as the others will.
  void reduce(std::span<const Partial> partials, Range range, std::byte* wire) const;

 private:
  struct Fragment {
    cpu::Operand in;
    cpu::Operand out;
    Range within;  ///< Relative to the start of the requested range.
  };

  /// The longest part of `range` that starts at its element `done` and lies within one piece.
  Fragment next_fragment(Range range, std::int64_t done) const;
  cpu::Operand on_wire(const std::byte* wire, Range within) const;

  Arithmetic arithmetic_;
  int ranks_;
  std::span<const Piece> pieces_;
  std::int64_t first_output_;
  std::int64_t count_ = 0;
  std::vector<std::int64_t> starts_;  ///< The offsets of the pieces after the first.
  mutable std::vector<cpu::Term> terms_;
  cpu::Simd simd_ = cpu::best_simd();
};

}  // namespace ringfuse::comm::host
