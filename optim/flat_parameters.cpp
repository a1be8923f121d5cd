#include <utility>

#include <ringfuse/optim/flat_parameters.hpp>
#include <ringfuse/optim/segments.hpp>

namespace ringfuse::optim {
namespace {

using kernels::Segment;

Tensor upload_segments(Device& device, const comm::BucketPlan& plan) {
  SegmentTable segments;
  for (std::size_t tensor = 0; tensor < plan.tensors().size(); ++tensor) {
    const Shape& shape = plan.tensors()[tensor].shape;
    segments.add({plan.offset_of(tensor), element_count(shape)}, tensor, shape.size() >= 2);
  }
  return segments.upload(device);
}

}  // namespace

FlatParameters::FlatParameters(std::span<const NamedParameter> parameters, const comm::BucketPlan& plan,
                               Tensor gradients, DType compute_type)
    : gradients_(std::move(gradients)),
      weights_(Tensor::zeros(gradients_.device(), {plan.size()})),
      segments_(upload_segments(gradients_.device(), plan)),
      tensors_(std::ssize(parameters)) {
  if (compute_type != DType::fp32) half_weights_ = Tensor::zeros(gradients_.device(), {plan.size()}, compute_type);
  for (std::size_t tensor = 0; tensor < parameters.size(); ++tensor) {
    const auto part_of = [&](const Tensor& flat) {
      return flat ? flat.view(plan.offset_of(tensor), plan.tensors()[tensor].shape) : Tensor();
    };
    parameters[tensor].parameter->relocate({part_of(weights_), part_of(gradients_), part_of(half_weights_)});
  }
  gradients_.device().memory().empty_cache();  // Nothing else has the sizes of the parameters' first blocks.
}

void FlatParameters::refresh_half_weights() const {
  if (half_weights_) half_weights_.copy_from(weights_);
}

void FlatParameters::round_weights() const {
  if (half_weights_) weights_.copy_from(half_weights_);
}

kernels::UpdateTarget FlatParameters::target(const kernels::StepState* state) const {
  return {segments_.data<Segment>(), segments_.shape()[0],   state,
          gradients_.data<float>(),  weights_.data<float>(), half_weights_.operand()};
}

}  // namespace ringfuse::optim
