#pragma once

#include <cstdint>
#include <string_view>

#include <ringfuse/core/dtype.hpp>

// The kinds of collective and reduction, shared by the engine, negotiation and the backends.

namespace ringfuse::comm {

enum class Collective : std::uint8_t { all_reduce, all_gather, reduce_scatter, broadcast, all_to_all, barrier };
enum class ReduceOp : std::uint8_t { average, sum, min, max, product };

constexpr std::string_view name_of(Collective collective) {
  constexpr std::array names{"all-reduce", "all-gather", "reduce-scatter", "broadcast", "all-to-all", "barrier"};
  return names[static_cast<std::size_t>(collective)];
}

constexpr std::string_view name_of(ReduceOp op) {
  constexpr std::array names{"average", "sum", "min", "max", "product"};
  return names[static_cast<std::size_t>(op)];
}

/// What a reduction computes: postscale * op(prescale * each rank's values). Other collectives use only `type`.
struct Arithmetic {
  DType type = DType::fp32;
  DType wire = DType::fp32;  ///< The type that is sent. Same family as `type`: floats up to 32 bits, fp64, or integers.
  ReduceOp op = ReduceOp::sum;
  double prescale = 1;
  double postscale = 1;

  bool operator==(const Arithmetic&) const = default;
};

}  // namespace ringfuse::comm
