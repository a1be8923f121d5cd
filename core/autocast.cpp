#include <utility>

#include <ringfuse/core/autocast.hpp>

namespace ringfuse {
namespace {

thread_local const AutocastPolicy* active_policy = nullptr;

}  // namespace

AutocastPolicy::AutocastPolicy(DType half_type) : half_type_(half_type) {
  precisions_.fill(Precision::inputs);
  for (const Op op : {Op::linear, Op::conv2d, Op::attention, Op::lstm, Op::layer_norm}) set(op, Precision::half);
  set(Op::cross_entropy, Precision::full);
}

AutocastPolicy AutocastPolicy::all_half(DType half_type) {
  AutocastPolicy policy(half_type);
  policy.precisions_.fill(Precision::half);
  return policy.set(Op::cross_entropy, Precision::full);
}

AutocastPolicy& AutocastPolicy::set(Op op, Precision precision) {
  precisions_.at(static_cast<std::size_t>(op)) = precision;
  return *this;
}

DType AutocastPolicy::type_for(Op op, DType inputs) const {
  const Precision precision = precisions_.at(static_cast<std::size_t>(op));
  if (precision == Precision::inputs) return inputs;
  return precision == Precision::half ? half_type_ : DType::fp32;
}

Autocast::Autocast(AutocastPolicy policy) : policy_(policy), outer_(std::exchange(active_policy, &policy_)) {}
Autocast::~Autocast() { active_policy = outer_; }

std::optional<AutocastPolicy> Autocast::policy() {
  return active_policy != nullptr ? std::optional(*active_policy) : std::nullopt;
}

DType Autocast::type_for(Op op, std::initializer_list<DType> inputs) {
  DType common = *inputs.begin();
  for (const DType type : inputs) {
    if (type != common || !is_floating(type)) common = DType::fp32;
  }
  return active_policy != nullptr ? active_policy->type_for(op, common) : common;
}

}  // namespace ringfuse
