#include <cmath>
#include <numbers>

#include <ringfuse/core/ops/loss.hpp>
#include <ringfuse/core/recomputation.hpp>
#include <ringfuse/models/module.hpp>
#include <ringfuse/models/parameter_hook.hpp>
#include <ringfuse/models/skip_init.hpp>

namespace ringfuse::models {

Tensor Initializer::uniform(const Shape& shape, float bound) {
  if (SkipInit::active() != nullptr) return Tensor::empty(device_, shape);
  const Random random = random_.fork(tensors_++);
  std::vector<float> values(element_count(shape));
  for (std::size_t i = 0; i < values.size(); ++i) values[i] = (2 * random.uniform(i) - 1) * bound;
  return Tensor::from_floats(device_, shape, values);
}

Tensor Initializer::he_uniform(const Shape& shape) {
  const std::int64_t fan_in = element_count({shape.begin() + 1, shape.end()});
  return uniform(shape, std::sqrt(6.0F / static_cast<float>(fan_in)));
}

Tensor Initializer::fan_in_uniform(const Shape& shape) {
  return uniform(shape, 1 / std::sqrt(static_cast<float>(element_count({shape.begin() + 1, shape.end()}))));
}

Tensor Initializer::bell(const Shape& shape, float deviation) {
  if (SkipInit::active() != nullptr) return Tensor::empty(device_, shape);
  const Random random = random_.fork(tensors_++);
  const float unit = deviation * std::numbers::sqrt3_v<float> / 65536;
  std::vector<float> values(element_count(shape));
  for (std::size_t i = 0; i < values.size(); ++i) {
    const std::uint64_t bits = random.bits(i);
    const std::uint64_t sum = (bits & 0xFFFFU) + (bits >> 16U & 0xFFFFU) + (bits >> 32U & 0xFFFFU) + (bits >> 48U);
    values[i] = static_cast<float>(static_cast<std::int32_t>(sum) - 2 * 65535) * unit;
  }
  return Tensor::from_floats(device_, shape, values);
}

Tensor Initializer::ones(const Shape& shape) const {
  return Tensor::from_floats(device_, shape, std::vector<float>(element_count(shape), 1));
}

void Pass::run_recomputed(const std::function<void()>& run, std::function<void(const Pass&)> repeat) const {
  Pass again = *this;
  again.dropout_rates = std::make_shared<std::vector<float>>(*dropout_rates);  // So that it draws the same masks.
  again.recomputation = nullptr;
  recomputation->run_block(run, [again, repeat = std::move(repeat)] { repeat(again); });
}

Variable Model::cross_entropy(const Tensor& input, const Tensor& labels, float smoothing, Pass pass) {
  return ops::cross_entropy(forward(input, std::move(pass)), labels, smoothing);
}

bool is_within(std::string_view tensor, std::string_view layer) {
  return tensor.starts_with(layer) && (tensor.size() == layer.size() || tensor[layer.size()] == '.');
}

bool Module::trains_batch_norm() const {
  for (const NamedStatistics& norm : statistics_) {
    for (const NamedParameter& each : listed_) {
      if (!each.parameter->is_frozen() && is_within(each.name, norm.layer)) return true;
    }
  }
  return false;
}

Parameter& Module::add_parameter(const std::string& name, const Tensor& value, Layout layout) {
  Parameter& parameter = *own_parameters_.emplace_back(std::make_unique<Parameter>(value));
  const SkipInit* skip = SkipInit::active();
  if (skip != nullptr && value.shape().size() == 2 && skip->matrix_type() != value.type())
    parameter.relocate({.value = Tensor::empty(value.device(), value.shape(), skip->matrix_type())});
  ParameterHook::notify(parameter);
  listed_.push_back({{name, &parameter}, layout});
  return parameter;
}

void Module::adopt(const std::string& name, std::unique_ptr<Module> layer) {
  for (const ModelParameter& each : layer->parameters()) listed_.emplace_back(each).name.insert(0, name + ".");
  for (const auto& [inner, statistics] : layer->statistics())
    statistics_.push_back({inner.empty() ? name : std::string(name).append(".").append(inner), statistics});
  layers_.push_back(std::move(layer));
}

}  // namespace ringfuse::models
