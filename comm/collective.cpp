#include <cmath>

#include <fmt/format.h>

#include <ringfuse/comm/collective.hpp>

namespace ringfuse::comm {

std::string find_fault(Collective collective, const Arithmetic& arithmetic) {
  const auto& [type, wire, op, prescale, postscale] = arithmetic;
  if (wire != default_wire(type, op) && !(is_floating(type) && is_floating(wire)))
    return fmt::format("{} cannot be sent as {}. Leave the wire type unset", name_of(type), name_of(wire));
  if (!std::isfinite(prescale) || !std::isfinite(postscale))
    return "the pre-scale or post-scale is not finite. Pass finite factors";
  const bool compares = op == ReduceOp::min || op == ReduceOp::max;
  if (type == DType::boolean && (!compares || prescale != 1 || postscale != 1))
    return "booleans have only a min (all) and a max (any), unscaled. Convert them to integers";
  if (is_adasum(op) && collective != Collective::all_reduce)
    return fmt::format("Adasum needs whole tensors, so it has no {}. Use an all-reduce", name_of(collective));
  if (is_adasum(op) && !is_floating(type) && type != DType::fp64)
    return fmt::format("Adasum needs floating-point values, not {}. Convert them, or use a sum", name_of(type));
  return {};
}

}  // namespace ringfuse::comm
