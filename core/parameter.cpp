#include <utility>

#include <ringfuse/core/parameter.hpp>

namespace ringfuse {

Parameter::Parameter(const Tensor& value) : storage_{.value = value.to(DType::fp32)}, leaf_(Variable::leaf(*this)) {}

Tensor Parameter::value_as(DType type) const {
  return storage_.half_value && storage_.half_value.type() == type ? storage_.half_value : storage_.value.to(type);
}

void Parameter::assign(const Tensor& value) const {
  storage_.value.copy_from(value);
  if (storage_.half_value) storage_.half_value.copy_from(storage_.value);
}

void Parameter::relocate(Storage storage) {
  const Storage old = std::exchange(storage_, std::move(storage));
  assign(old.value);
  leaf_.value_ = storage_.value;
  has_gradient_ = false;
}

void Parameter::freeze(DType compute_type) {
  is_frozen_ = true;
  if (compute_type != DType::fp32) storage_.half_value = storage_.value.to(compute_type);
}

const Tensor& Parameter::overwrite_gradient() {
  if (!storage_.gradient) storage_.gradient = Tensor::empty(storage_.value.device(), shape());
  has_gradient_ = true;
  return storage_.gradient;
}

void Parameter::on_gradient_ready(std::function<void()> hook) { hook_ = std::move(hook); }

void Parameter::announce_gradient() const {
  if (hook_ && has_gradient_) hook_();
}

}  // namespace ringfuse
