#include <algorithm>
#include <set>
#include <utility>

#include <ringfuse/optim/replicated_parameters.hpp>

namespace ringfuse::optim {
namespace {

/// A tied parameter is listed once, where backward finishes it: at its first use.
std::vector<NamedParameter> in_backward_order(std::vector<NamedParameter> parameters) {
  std::set<const Parameter*> seen;
  std::erase_if(parameters, [&](const NamedParameter& each) {
    return each.parameter->is_frozen() || !seen.insert(each.parameter).second;
  });
  if (parameters.empty()) throw Error("the optimizer was given no parameters to train");
  std::reverse(parameters.begin(), parameters.end());
  return parameters;
}

comm::BucketPlan plan_buckets(const std::vector<NamedParameter>& parameters, const comm::BucketOptions& options) {
  std::vector<comm::TensorSpec> tensors;
  tensors.reserve(parameters.size());
  for (const auto& [name, parameter] : parameters) tensors.push_back({name, parameter->shape()});
  return {std::move(tensors), options};
}

}  // namespace

ReplicatedParameters::ReplicatedParameters(comm::Engine& engine, std::vector<NamedParameter> parameters,
                                           const comm::BucketOptions& options, DType compute_type,
                                           std::int64_t scalar_count)
    : parameters_(in_backward_order(std::move(parameters))),
      exchange_(engine, plan_buckets(parameters_, options), scalar_count),
      flat_(parameters_, exchange_.plan(), exchange_.gradients(), compute_type) {
  exchange_.disable_join("a rank that joins would miss the optimizer's updates. Keep calling step, without backward");
  engine.world().broadcast(flat_.weights(), 0);
  flat_.refresh_half_weights();
  for (std::size_t tensor = 0; tensor < parameters_.size(); ++tensor) {
    parameters_[tensor].parameter->on_gradient_ready([this, tensor] {
      if (is_reducing_) mark_ready(tensor);
    });
  }
}

ReplicatedParameters::~ReplicatedParameters() {
  for (const NamedParameter& each : parameters_) each.parameter->on_gradient_ready(nullptr);
}

OwnPart ReplicatedParameters::own_part(std::size_t tensor) const {
  return {{0, parameters_[tensor].parameter->size()}, plan().offset_of(tensor)};
}

std::vector<Replica> ReplicatedParameters::replicas() const {
  Replica all{flat_.weights(), {}};
  for (std::size_t tensor = 0; tensor < parameters_.size(); ++tensor)
    all.tensors.emplace_back(parameters_[tensor].name,
                             Range{plan().offset_of(tensor), parameters_[tensor].parameter->size()});
  return {all};
}

kernels::UpdateTarget ReplicatedParameters::target(const kernels::StepState* state) const {
  kernels::UpdateTarget buffers = flat_.target(state);
  buffers.usage = exchange_.usage().data<float>();
  return buffers;
}

void ReplicatedParameters::backward(const Variable& loss, const Tensor& seed, bool is_last) {
  is_reducing_ = is_last;
  loss.backward(seed);
}

void ReplicatedParameters::mark_ready(std::size_t tensor) {
  if (before_reduction) before_reduction(tensor, parameters_[tensor].parameter->gradient());
  exchange_.mark_ready(tensor);
}

void ReplicatedParameters::finish_gradients() {
  for (std::size_t tensor = 0; tensor < parameters_.size(); ++tensor) {
    Parameter& parameter = *parameters_[tensor].parameter;
    // An earlier micro-batch may have reached a parameter that the last one did not.
    if (parameter.has_gradient() && !exchange_.is_ready(tensor)) mark_ready(tensor);
    parameter.clear_gradient();
  }
  exchange_.finish_step();
  is_reducing_ = false;
}

void ReplicatedParameters::publish_weights(bool rounds) {
  if (rounds) flat_.round_weights();  // The update has written the 16-bit weights already.
}

}  // namespace ringfuse::optim
