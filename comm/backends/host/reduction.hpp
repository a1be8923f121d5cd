#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include <ringfuse/comm/backends/backend.hpp>
#include <ringfuse/core/cpu/combine.hpp>
#include <ringfuse/core/shape.hpp>

namespace ringfuse::comm::host {

/// A reduction over some of the ranks, in the wire's type. An average on a 16-bit wire is carried as the running mean:
/// a sum would overflow, and values divided beforehand would underflow. The other wires have the range for a sum, which
/// is exact more often, and is divided once it covers all ranks.
struct Partial {
  const std::byte* wire = nullptr;  ///< Null for this rank's input, where it lies.
  int ranks = 1;
};

/// What the algorithms do to the values of one reduction, a range of elements at a time.
class Reduction {
 public:
  /// The pieces outlive it. Their outputs start at element `first_output`.
  Reduction(const Arithmetic& arithmetic, int ranks, std::span<const Piece> pieces, std::int64_t first_output = 0);

  /// The rest of the same reduction, in place on partials.
  Reduction continued_in(const Piece& partials) const;

  std::int64_t count() const { return count_; }
  std::int64_t bytes_of(std::int64_t elements) const { return elements * size_of(arithmetic_.wire); }
  std::int64_t elements_in(std::int64_t bytes) const { return bytes / size_of(arithmetic_.wire); }

  void pack(Range range, std::byte* wire) const;
  void unpack(const std::byte* wire, Range range) const;

  /// These two spare a copy where the input or the output can serve as the message; else they use `scratch`.
  const std::byte* packed(Range range, std::byte* scratch) const;
  std::byte* landing_place(Range range, std::byte* scratch) const;

  /// Folds the partials in their order into `wire`, which may be null or one of them. If they cover all ranks, it also
  /// unpacks the result, rounded as the wire would, so that this rank holds what all others will.
  void fold(std::span<const Partial> partials, Range range, std::byte* wire) const;

 private:
  struct Stretch {
    cpu::Operand in;
    cpu::Operand out;
    Range within;  ///< Of the range that was asked for.
  };

  /// The part of `range` from its element `done` on that lies in one piece.
  Stretch stretch(Range range, std::int64_t done) const;
  cpu::Operand on_wire(const std::byte* wire, Range within) const;

  Arithmetic arithmetic_;
  int ranks_;
  std::span<const Piece> pieces_;
  std::int64_t first_output_;
  std::int64_t count_ = 0;
  std::vector<std::int64_t> starts_;  ///< Of the pieces after the first.
  mutable std::vector<cpu::Term> terms_;
  cpu::Simd simd_ = cpu::best_simd();
};

}  // namespace ringfuse::comm::host
