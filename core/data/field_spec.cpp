#include <fmt/format.h>
#include <fmt/ranges.h>

#include <ringfuse/core/data/field_spec.hpp>

namespace ringfuse::data {

Shape VariableSpec::grid() const {
  Shape sides;
  for (std::size_t axis = 0; axis < axes.size(); ++axis) {
    if (axes[axis] != 'C') sides.push_back(shape[axis]);
  }
  return sides;
}

std::vector<std::string> VariableSpec::grid_dimensions() const {
  std::vector<std::string> names;
  for (std::size_t axis = 0; axis < axes.size(); ++axis) {
    if (axes[axis] != 'C') names.push_back(dimensions[axis]);
  }
  return names;
}

std::int64_t VariableSpec::channels() const { return element_count(shape) / element_count(grid()); }

std::int64_t VariableSpec::channel_stride() const {
  std::int64_t stride = 1;
  for (std::size_t axis = axes.size(); axis > 0 && axes[axis - 1] != 'C'; --axis) stride *= shape[axis - 1];
  return stride;
}

VariableSpec VariableSpec::on_grid(const Shape& sides) const {
  VariableSpec moved = *this;
  auto side = sides.begin();
  for (std::size_t axis = 0; axis < axes.size(); ++axis) {
    if (axes[axis] != 'C') moved.shape[axis] = *side++;
  }
  return moved;
}

std::string grid_letters(std::size_t axes) { return axes <= 3 ? std::string("DHW").substr(3 - axes) : ""; }

Shape stacked_shape(const std::vector<VariableSpec>& variables) {
  Shape shape;
  std::int64_t channels = 0;
  for (const VariableSpec& each : variables) {
    if (shape.empty()) shape = each.grid();
    channels += each.channels();
  }
  shape.push_back(channels);
  return shape;
}

std::vector<std::string> channel_names(const std::vector<VariableSpec>& variables) {
  std::vector<std::string> names;
  for (const VariableSpec& each : variables) names.insert(names.end(), each.channels(), each.name);
  return names;
}

std::vector<VariableSpec> numbered_variables(const std::string& prefix, const Shape& shape) {
  const Shape grid(shape.begin(), shape.end() - 1);
  std::vector<VariableSpec> variables;
  variables.reserve(shape.back());
  for (std::int64_t channel = 0; channel < shape.back(); ++channel) {
    variables.push_back(
        {prefix + std::to_string(channel), grid, grid_letters(grid.size()), std::vector<std::string>(grid.size())});
  }
  return variables;
}

std::string describe_fields(const Shape& shape) {
  return fmt::format("{} with {} channel{}",
                     shape.size() > 1 ? fmt::format("{}", fmt::join(shape.begin(), shape.end() - 1, "x")) : "one point",
                     shape.back(), shape.back() == 1 ? "" : "s");
}

}  // namespace ringfuse::data
