#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include <ringfuse/core/dtype.hpp>

// The kinds of collective and reduction, shared by the engine, negotiation and the backends.

namespace ringfuse::comm {

/// A backend runs the first five. Groups build the last five from them.
enum class Collective : std::uint8_t {
  all_reduce,
  all_gather,
  reduce_scatter,
  broadcast,
  all_to_all,
  barrier,
  reduce,
  gather,
  scatter,
  send,
  receive
};

/// Adasum is for all-reduces of floats. `adasum_of_nodes` first averages within each node, as Horovod does with NCCL.
enum class ReduceOp : std::uint8_t { average, sum, min, max, product, adasum, adasum_of_nodes };

constexpr bool is_adasum(ReduceOp op) { return op == ReduceOp::adasum || op == ReduceOp::adasum_of_nodes; }

constexpr std::string_view name_of(Collective collective) {
  constexpr std::array names{"all-reduce", "all-gather", "reduce-scatter", "broadcast", "all-to-all", "barrier",
                             "reduce",     "gather",     "scatter",        "send",      "receive"};
  return names[static_cast<std::size_t>(collective)];
}

constexpr std::string_view name_of(ReduceOp op) {
  constexpr std::array names{"average", "sum", "min", "max", "product", "Adasum", "Adasum of the nodes' averages"};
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

/// An average of integers is summed in 64 bits, so that it does not wrap around.
constexpr DType default_wire(DType type, ReduceOp op) {
  return is_integer(type) && op == ReduceOp::average ? DType::int64 : type;
}

/// Says why a reduction cannot be computed, with the remedy. Empty if it can.
std::string find_fault(Collective collective, const Arithmetic& arithmetic);

}  // namespace ringfuse::comm
