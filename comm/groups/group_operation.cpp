#include <fmt/format.h>

#include <ringfuse/comm/groups/group_operation.hpp>

namespace ringfuse::comm {

std::string describe_tensors(const Signature& signature) {
  std::string shapes;
  for (const Shape& shape : signature.shapes) shapes += (shapes.empty() ? "" : ", ") + to_string(shape);
  return fmt::format("{} {} on {}", name_of(signature.arithmetic.type), shapes, signature.on_gpu ? "cuda" : "cpu");
}

std::string describe_call(const GroupOperation& operation) {
  const Signature& signature = operation.signature;
  const Collective collective = signature.collective;
  if (collective == Collective::barrier) return operation.closes_group ? "the group's end" : "the barrier";
  std::string text = fmt::format("the {}", name_of(collective));
  const auto& [type, wire, op, prescale, postscale] = signature.arithmetic;
  if (collective == Collective::all_reduce || collective == Collective::reduce_scatter ||
      collective == Collective::reduce) {
    const bool is_plain = wire == default_wire(type, op) && prescale == 1 && postscale == 1;
    text += is_plain ? fmt::format(" ({})", name_of(op))
                     : fmt::format(" ({} in {}, scaled by {} and {})", name_of(op), name_of(wire), prescale, postscale);
  }
  text += " of " + describe_tensors(signature);
  const bool goes_to =
      collective == Collective::reduce || collective == Collective::gather || collective == Collective::send;
  const bool comes_from =
      collective == Collective::broadcast || collective == Collective::scatter || collective == Collective::receive;
  if (!goes_to && !comes_from) return text;
  const int other = operation.is_transfer() ? operation.peer : signature.root;
  if (other == GroupOperation::any_member) return text + " from any rank";
  return fmt::format("{} {} rank {}", text, goes_to ? "to" : "from", operation.group->ranks[other]);
}

std::string describe(const GroupOperation& operation) {
  if (operation.is_transfer())
    return fmt::format("{} (tag {} in group '{}')", describe_call(operation), operation.tag, operation.group->name);
  return fmt::format("{} (collective {} of group '{}')", describe_call(operation), operation.number + 1,
                     operation.group->name);
}

std::string describe_counterpart(const GroupOperation& operation) {
  if (!operation.is_transfer()) return describe(operation);
  const Group& group = *operation.group;
  return fmt::format("the {} rank {} (tag {} in group '{}')",
                     operation.signature.collective == Collective::send ? "receive from" : "send to",
                     group.ranks[group.member], operation.tag, group.name);
}

}  // namespace ringfuse::comm
