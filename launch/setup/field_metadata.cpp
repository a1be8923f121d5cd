#include <algorithm>
#include <functional>
#include <numeric>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <ringfuse/core/io/text.hpp>
#include <ringfuse/launch/setup/field_metadata.hpp>

namespace ringfuse::launch {
namespace {

using Variables = std::vector<data::VariableSpec>;

void put_variables(io::Metadata& metadata, const std::string& side, const Variables& variables) {
  const auto put = [&](const char* key, const std::function<std::string(const data::VariableSpec&)>& text_of) {
    std::vector<std::string> texts;
    for (const data::VariableSpec& each : variables) texts.push_back(text_of(each));
    metadata[side + key] = escaped(texts);
  };
  put("_datasets", [](const auto& each) { return each.name; });
  put("_dataset_axes", [](const auto& each) { return "N" + each.axes; });
  put("_dataset_shapes", [](const auto& each) { return fmt::format("{}", fmt::join(each.shape, "x")); });
  put("_dataset_dimensions", [](const auto& each) { return fmt::format("{}", fmt::join(each.dimensions, "/")); });
  put("_dataset_units", [](const auto& each) { return each.units; });
}

Variables read_variables(MetadataReader& in, const std::string& side) {
  Variables variables;
  for (const std::string& name : in.names(side + "_datasets")) variables.push_back({name});
  const auto read = [&](const char* key, const std::function<void(data::VariableSpec&, const std::string&)>& set) {
    std::vector<std::string> texts = in.names(side + key);
    in.require(texts.empty() || texts.size() == variables.size());
    texts.resize(variables.size());
    for (std::size_t each = 0; each < texts.size(); ++each) set(variables[each], texts[each]);
  };
  read("_dataset_shapes", [&](auto& each, const auto& text) {
    const std::vector<double> sides = in.numbers(text, 'x', 1, data::max_field_values);
    in.require(std::accumulate(sides.begin(), sides.end(), 1.0, std::multiplies()) <= data::max_field_values);
    each.shape.assign(sides.begin(), sides.end());
  });
  read("_dataset_axes", [&](auto& each, const auto& text) {
    in.require(text.size() == each.shape.size() + 1 && text.find_first_not_of("CDHW", 1) == std::string::npos);
    each.axes = text.substr(1);
    in.require(each.grid().size() <= 3);
  });
  read("_dataset_dimensions", [](auto& each, const auto& text) {
    each.dimensions = io::split(text, '/');
    each.dimensions.resize(each.shape.size());
  });
  read("_dataset_units", [](auto& each, const auto& text) { each.units = text; });
  return variables;
}

}  // namespace

io::Metadata field_metadata(const data::FieldSpec& fields) {
  io::Metadata metadata{{"input_kind", fields.has_field_inputs ? "fields" : ""},
                        {"target_kind", fields.has_field_targets ? "fields" : ""},
                        {"file_per_sample", fields.has_file_per_sample ? "yes" : ""}};
  put_variables(metadata, "input", fields.inputs);
  put_variables(metadata, "target", fields.targets);
  return metadata;
}

void read_field_spec(MetadataReader& in, data::InputSpec& spec) {
  data::FieldSpec& fields = spec.fields;
  fields = {read_variables(in, "input"), read_variables(in, "target")};
  fields.has_file_per_sample = in.text("file_per_sample") == "yes";
  fields.has_field_inputs = in.text("input_kind") == "fields";
  if (fields.has_field_inputs) {
    in.require(!fields.inputs.empty() && spec.normalization &&
               (spec.normalization->mean.empty() ||
                std::ssize(spec.normalization->mean) == data::stacked_shape(fields.inputs).back()));
  }
  fields.has_field_targets = in.text("target_kind") == "fields";
  if (!fields.has_field_targets) return;
  const auto is_on_the_grid = [&](const data::VariableSpec& each) {
    return !each.grid().empty() && each.grid() == fields.targets[0].grid();
  };
  in.require(!fields.targets.empty() && std::ranges::all_of(fields.targets, is_on_the_grid) &&
             fields.output().back() == spec.targets.count());
}

}  // namespace ringfuse::launch
