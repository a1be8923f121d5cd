#include <algorithm>
#include <array>
#include <set>
#include <utility>

#include <fmt/format.h>

#include <ringfuse/core/device.hpp>
#include <ringfuse/core/kernels/kernel.hpp>
#include <ringfuse/optim/gradient_reducer.hpp>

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

GradientReducer::GradientReducer(comm::Engine& engine, std::vector<NamedParameter> parameters,
                                 const comm::BucketOptions& options)
    : engine_(engine),
      parameters_(in_backward_order(std::move(parameters))),
      exchange_(engine, plan_buckets(parameters_, options), 1 + step_flag_count),
      one_(Tensor::from_floats(engine.device(), {}, std::array{1.0F})) {
  exchange_.disable_join("a rank that joins would miss the optimizer's updates. Keep calling step, without backward");
  for (std::size_t tensor = 0; tensor < parameters_.size(); ++tensor) {
    parameters_[tensor].parameter->on_gradient_ready([this, tensor] {
      if (is_reducing_) mark_ready(tensor);
    });
  }
}

GradientReducer::~GradientReducer() {
  for (const NamedParameter& each : parameters_) each.parameter->on_gradient_ready(nullptr);
}

void GradientReducer::accumulate(const Variable& loss, double share, const Tensor& loss_scale) {
  if (is_reducing_) throw Error("accumulate came after backward; a step's last micro-batch is the one for backward");
  run_backward(loss, share, loss_scale);
}

void GradientReducer::backward(const Variable& loss, double share, const Tensor& loss_scale) {
  if (is_reducing_) throw Error("backward ran twice in one step; use accumulate for all micro-batches but the last");
  is_reducing_ = true;
  run_backward(loss, share, loss_scale);
}

void GradientReducer::run_backward(const Variable& loss, double share, const Tensor& loss_scale) {
  if (loss.value().size() != 1) throw Error(fmt::format("the loss must be one value, not {}", to_string(loss.shape())));
  const ProfileRange range(engine_.device(), "backward");
  engine_.world().activity().enter("backward");
  engine_.clock().enter(comm::Phase::backward);
  // The engine averages over the ranks; with this weight, that is the mean over all samples.
  const auto weight = static_cast<float>(share * engine_.world().size());
  const Tensor& step_loss = exchange_.scalars();  // The loss is the first scalar.
  const Tensor seed = Tensor::empty(step_loss.device(), {});
  seed.stream().launch(kernels::Unary<kernels::Multiply>{loss_scale.operand(), seed.operand(), 1, {weight}});
  if (share > 0) {  // A custom loss may be NaN for an empty batch.
    seed.stream().launch(kernels::Binary<kernels::AddScaled>{
        step_loss.operand(), loss.value().operand(), step_loss.operand(), 1, {weight}});
  }
  loss.backward(seed);
}

void GradientReducer::mark_ready(std::size_t tensor) {
  if (ranges_) ranges_->count(tensor);
  exchange_.mark_ready(tensor);
}

void GradientReducer::set_flag(StepFlag flag) {
  exchange_.scalars().view(1 + static_cast<std::int64_t>(flag), {}).copy_from(one_);
}

void GradientReducer::finish_step() {
  for (std::size_t tensor = 0; tensor < parameters_.size(); ++tensor) {
    Parameter& parameter = *parameters_[tensor].parameter;
    // An earlier micro-batch may have reached a parameter that the last one did not.
    if (parameter.has_gradient() && !exchange_.is_ready(tensor)) mark_ready(tensor);
    parameter.clear_gradient();
  }
  engine_.world().activity().enter("the exchange of gradients");
  engine_.clock().enter(comm::Phase::exchange);
  exchange_.finish_step();
  is_reducing_ = false;
}

}  // namespace ringfuse::optim
