#include <utility>

#include <ringfuse/core/graph_node.hpp>
#include <ringfuse/core/parameter.hpp>
#include <ringfuse/core/parameter_source.hpp>

namespace ringfuse {

Parameter::Parameter(const Tensor& value) : storage_{.value = value.to(DType::fp32)} {
  leaf_ = Variable::leaf(*this);  // NOLINT(cppcoreguidelines-prefer-member-initializer): it reads later members.
}

const Tensor& Parameter::value() const { return is_sharded() ? source_->value(index_) : storage_.value; }

Tensor Parameter::half_value() const { return is_sharded() ? source_->half_value(index_) : storage_.half_value; }

Tensor Parameter::value_as(DType type) const {
  if (is_sharded()) return source_->value_as(index_, type);
  return storage_.half_value && storage_.half_value.type() == type ? storage_.half_value : storage_.value.to(type);
}

void Parameter::assign(const Tensor& value) const {
  if (before_assign_) before_assign_();
  if (is_sharded()) return source_->assign(index_, value);
  storage_.value.copy_from(value);
  if (storage_.half_value) storage_.half_value.copy_from(storage_.value);
}

void Parameter::relocate(Storage storage) {
  const Storage old = std::exchange(storage_, std::move(storage));
  assign(old.value);
  leaf_.value_ = storage_.value;
  has_gradient_ = false;
}

void Parameter::shard(ParameterSource& source, std::size_t index) {
  source_ = &source;
  index_ = index;
  storage_ = {.value = Tensor::borrow(device(), nullptr, shape(), DType::fp32)};
  leaf_.value_ = storage_.value;
  leaf_.is_sharded_ = true;
}

void Parameter::freeze(DType compute_type) {
  is_frozen_ = true;
  if (compute_type != DType::fp32 && !is_sharded()) storage_.half_value = storage_.value.to(compute_type);
}

const Tensor& Parameter::overwrite_gradient() {
  if (!storage_.gradient)
    storage_.gradient = is_sharded() ? source_->gradient(index_) : Tensor::empty(device(), shape());
  has_gradient_ = true;
  return storage_.gradient;
}

void Parameter::free_gradient() {
  storage_.gradient = {};
  has_gradient_ = false;
}

bool Parameter::awaits_gradient() const { return leaf_.node_->awaited_contributions > 0; }

void Parameter::on_gradient_ready(std::function<void()> hook) { hook_ = std::move(hook); }

void Parameter::announce_gradient() const {
  if (hook_ && has_gradient_) hook_();
}

}  // namespace ringfuse
