#include <algorithm>
#include <utility>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <ringfuse/core/data/formats/variable_axes.hpp>
#include <ringfuse/core/data/formats/variable_spec.hpp>
#include <ringfuse/core/io/text.hpp>

namespace ringfuse::data {
namespace {

VariableSpec spec_of(const StoredVariable& stored) {
  return {stored.name, stored.shape, "", stored.dimensions, stored.units};
}

/// `origin` names where `known` is from.
void require_same_meaning(const OpenContext& context, const std::string& file, const VariableSpec& found,
                          const std::string& origin, const VariableSpec& known) {
  if (are_transposed(found.dimensions, known.dimensions)) {
    io::reject(file, fmt::format("has {}, but {} has {}. Transpose it to that order", describe_variable(found), origin,
                                 describe_variable(known)));
  }
  if (found.units.empty() || known.units.empty() || found.units == known.units ||
      context.options.values == DataOptions::Values::plain)
    return;
  io::reject(
      file,
      fmt::format(
          "has {} in the units {}, but {} has {} in {}. Convert it, or pass --values plain if they are the same",
          io::quoted(found.name), io::quoted(found.units), origin, io::quoted(known.name), io::quoted(known.units)));
}

void require_alike_files(const OpenContext& context, const VariableFiles& stored) {
  const VariableFile& first = stored.files[0];
  for (const VariableFile& file : stored.files) {
    for (std::size_t each = 0; each < first.variables.size(); ++each) {
      const VariableSpec found = spec_of(file.variables[each]);
      const VariableSpec wanted = spec_of(first.variables[each]);
      if (found.shape != wanted.shape) {
        io::reject(file.name, fmt::format("has {}, but {} has {}. Use files on one grid", describe_variable(found),
                                          first.name, describe_variable(wanted)));
      }
      require_same_meaning(context, file.name, found, first.name, wanted);
      const bool is_text = file.variables[each].encoding.type.is_text();
      const bool may_be_text = std::cmp_greater_equal(each, stored.input_count) &&
                               first.variables.back().encoding.type.is_text() &&
                               std::ssize(first.variables) == stored.input_count + 1 && element_count(found.shape) == 1;
      if (is_text == may_be_text) continue;
      io::reject(file.name,
                 fmt::format("has {} in {}. Only a sample's one class label may be text, and then in all files",
                             is_text ? "text" : "numbers", io::quoted(found.name)));
    }
  }
}

void require_within_limits(const std::string& file, const std::vector<VariableSpec>& variables, bool have_axes) {
  std::int64_t values = 0;
  for (const VariableSpec& each : variables) {
    if (element_count(each.shape) == 0)
      io::reject(file, fmt::format("has {}, which is empty. Write it again", describe_variable(each)));
    values += std::min(element_count(each.shape), max_field_values + 1);
  }
  if (have_axes && values <= max_field_values) values = element_count(stacked_shape(variables));
  if (values <= max_field_values) return;
  io::reject(file, fmt::format("has {}{}, but a sample's inputs and its targets may each have up to 2^28 values. Cut "
                               "the fields into patches",
                               describe_variable(variables[0]), variables.size() > 1 ? " and more" : ""));
}

/// --sample-shape, or that of the weights, reshapes flat rows.
void unflatten_input(OpenContext& context, FieldSpec& spec, const std::string& file) {
  const Shape& stated = context.options.sample_shape;
  const Shape& shape = stated.empty() ? context.weights_spec.sample_shape : stated;
  VariableSpec& input = spec.inputs[0];
  if (!shape.empty() && spec.inputs.size() == 1 && input.shape == Shape{element_count(shape)}) {
    context.resolved_spec.sample_shape = input.shape = shape;
    input.dimensions.assign(shape.size(), "");
  } else if (!stated.empty()) {
    io::reject(
        file,
        fmt::format(
            "has {}, but --sample-shape is for one input of flat rows with {} values. Correct it, or leave it out",
            describe_variable(input), element_count(stated)));
  }
}

/// `side` is "inputs" or "targets".
void require_as_known(const OpenContext& context, const std::string& file, const char* side,
                      const std::vector<VariableSpec>& found, const std::vector<VariableSpec>& known,
                      bool may_change_grid) {
  if (found.empty() || known.empty()) return;
  const bool is_of_weights = !context.has_read_variables;
  const std::string origin = is_of_weights ? context.weights_spec.origin : "the training split";
  const Shape shape = stacked_shape(found);
  const Shape wanted = stacked_shape(known);
  if (may_change_grid ? shape.size() != wanted.size() || shape.back() != wanted.back() : shape != wanted) {
    io::reject(file, fmt::format("has {} of {}, but {} has {}. Use data of that form{}", side, describe_fields(shape),
                                 origin, describe_fields(wanted),
                                 is_of_weights && side[0] == 't' ? ", or train with --new-classifier" : ""));
  }
  for (std::size_t each = 0; each < found.size() && found.size() == known.size(); ++each)
    require_same_meaning(context, file, found[each], origin, known[each]);
}

Shape grid_of(const std::vector<VariableSpec>& variables) {
  Shape grid = stacked_shape(variables);
  grid.pop_back();
  return grid;
}

/// Another program's weights do not name their targets.
std::vector<VariableSpec> targets_to_predict(const OpenContext& context, const FieldSpec& spec, const FieldSpec& known,
                                             bool follows_grid) {
  const Shape grid = grid_of(spec.inputs);
  std::vector<VariableSpec> targets = known.targets;
  if (!spec.has_field_targets) return targets;
  const std::vector<std::string>& stated = context.options.target_columns;
  if (targets.empty() && stated.empty())
    throw InputError(fmt::format("{} does not say what it predicts. Name each of its output channels with --targets",
                                 context.weights_spec.origin));
  if (targets.empty()) {
    for (const std::string& name : stated)
      targets.push_back({name, grid, grid_letters(grid.size()), std::vector<std::string>(grid.size())});
  }
  if (!stated.empty() && !std::ranges::is_permutation(stated, targets, {}, {}, &VariableSpec::name))
    throw InputError(
        fmt::format("--targets gives other names than {} predicts. Leave it out", context.weights_spec.origin));
  for (VariableSpec& each : targets) {
    if (follows_grid && each.grid().size() == grid.size()) each = each.on_grid(grid);
  }
  return targets;
}

}  // namespace

const FieldSpec& known_variables(const OpenContext& context) {
  return (context.has_read_variables ? context.resolved_spec : context.weights_spec).fields;
}

FieldSpec fit_variables(OpenContext& context, const VariableFiles& stored) {
  const VariableFile& first = stored.files[0];
  FieldSpec spec{.has_file_per_sample = stored.has_file_per_sample};
  for (const StoredVariable& each : first.variables)
    (std::ssize(spec.inputs) < stored.input_count ? spec.inputs : spec.targets).push_back(spec_of(each));
  for (const auto* side : {&spec.inputs, &spec.targets}) require_within_limits(first.name, *side, /*have_axes=*/false);
  require_alike_files(context, stored);
  unflatten_input(context, spec, first.name);
  const FieldSpec& known = known_variables(context);
  choose_variable_axes(spec, known, context, first.name);
  require_within_limits(first.name, spec.inputs, /*have_axes=*/true);

  // Images are resized instead. A model that changes the grid gives no clue to its output on another one.
  const bool keeps_grid =
      !known.has_field_targets || (!known.inputs.empty() && grid_of(known.inputs) == grid_of(known.targets));
  const bool may_change_grid =
      !context.has_read_variables && context.takes_other_grids && (keeps_grid || context.maps_fields);
  if (known.has_field_inputs)
    require_as_known(context, first.name, "inputs", spec.inputs, known.inputs, may_change_grid);
  for (std::size_t each = 0;
       !known.has_field_inputs && each < known.inputs.size() && known.inputs.size() == spec.inputs.size(); ++each)
    require_same_meaning(context, first.name, spec.inputs[each],
                         context.has_read_variables ? "the training split" : context.weights_spec.origin,
                         known.inputs[each]);
  if (spec.has_field_targets || context.task == Task::regression)
    require_as_known(context, first.name, "targets", spec.targets, known.targets, may_change_grid);
  if (context.options.is_for_prediction) spec.targets = targets_to_predict(context, spec, known, may_change_grid);
  if (known.has_field_inputs && grid_of(spec.inputs) != grid_of(known.inputs))
    context.notes.push_back(
        fmt::format("the weights were trained on a grid of {}", fmt::join(grid_of(known.inputs), "x")));
  return spec;
}

}  // namespace ringfuse::data
