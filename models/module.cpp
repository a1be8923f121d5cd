#include <cmath>

#include <ringfuse/models/module.hpp>

namespace ringfuse::models {

Tensor Initializer::uniform(const Shape& shape, float bound) {
  const Random random = random_.fork(tensors_++);
  std::vector<float> values(element_count(shape));
  for (std::size_t i = 0; i < values.size(); ++i) values[i] = (2 * random.uniform(i) - 1) * bound;
  return Tensor::from_floats(device_, shape, values);
}

Tensor Initializer::he_uniform(const Shape& shape) {
  const std::int64_t fan_in = element_count({shape.begin() + 1, shape.end()});
  return uniform(shape, std::sqrt(6.0F / static_cast<float>(fan_in)));
}

Parameter& Module::add_parameter(const std::string& name, const Tensor& value, Layout layout) {
  Parameter& parameter = *own_parameters_.emplace_back(std::make_unique<Parameter>(value));
  listed_.push_back({{name, &parameter}, layout});
  return parameter;
}

void Module::adopt(const std::string& name, std::unique_ptr<Module> layer) {
  for (const ModelParameter& each : layer->parameters()) listed_.emplace_back(each).name.insert(0, name + ".");
  layers_.push_back(std::move(layer));
}

}  // namespace ringfuse::models
