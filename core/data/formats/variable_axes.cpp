#include <algorithm>
#include <functional>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <ringfuse/core/data/formats/dimension_names.hpp>
#include <ringfuse/core/data/formats/variable_axes.hpp>
#include <ringfuse/core/io/file_range.hpp>
#include <ringfuse/core/io/text.hpp>

namespace ringfuse::data {
namespace {

using Variables = std::vector<VariableSpec>;

/// An axis of at most this size could hold channels as well as be a side of the grid.
constexpr std::int64_t few_channels = 4;

/// Beside a grid of one axis, a row of at most this size holds parameters.
constexpr std::int64_t few_parameters = 16;

std::size_t grid_axes_in(std::string_view letters) { return letters.size() - std::ranges::count(letters, 'C'); }

/// --axes without N, with the grid's letters in the order in which its axes are stored.
std::string stated_letters(const std::string& flag) {
  std::string letters = flag.substr(flag.starts_with('N') ? 1 : 0);
  const std::string grid = grid_letters(grid_axes_in(letters));
  const bool is_transposed = letters.find('W') < letters.find('H') && letters.find('H') != std::string::npos;
  const std::size_t channel_axes = letters.size() - grid.size();
  if (letters.find('N') != std::string::npos || is_transposed ||
      letters.find(std::string(channel_axes, 'C')) == std::string::npos) {
    throw InputError(
        fmt::format("--axes {} cannot be applied to datasets, which are not transposed. Give N first, H before W, and "
                    "any Cs side by side",
                    flag));
  }
  auto next = grid.begin();
  for (char& letter : letters) letter = letter == 'C' ? letter : *next++;
  return letters;
}

/// One way to read all variables. `letters` are the axes of those that have the most.
struct Reading {
  std::string letters;
  FieldSpec spec;
  bool repeats_a_plane = false;  ///< An input of several axes lacks one of the grid.
};

class AxisChooser {
 public:
  AxisChooser(const FieldSpec& spec, const OpenContext& context, const std::string& file)
      : spec_(spec), context_(context), file_(file) {
    for (const VariableSpec& each : involved(spec)) rank_ = std::max(rank_, each.shape.size());
  }

  FieldSpec apply_flag() const {
    const std::optional<Reading> reading = read_as(stated_letters(context_.options.axes));
    if (!reading || reading->letters.size() != rank_)
      reject(fmt::format("which --axes {} does not fit. Give a letter for each axis of the largest, as in NCHW",
                         context_.options.axes));
    return checked(reading->spec);
  }

  FieldSpec infer() const {
    std::vector<Reading> readings;
    for (const char* letters : {"", "W", "C", "HW", "CW", "WC", "DHW", "CHW", "HWC", "CDHW", "DHWC"}) {
      std::optional<Reading> reading = std::string_view(letters).size() == rank_ ? read_as(letters) : std::nullopt;
      if (reading) readings.push_back(std::move(*reading));
    }
    if (readings.empty())
      reject(
          "whose axes cannot be told apart. Name them with --axes, with D, H and W for the grid and C for channels, as "
          "in NCHW");
    prefer(readings, follows_names);
    prefer(readings, [](const Reading& each) { return !has_flat_side(each); });
    prefer(readings, [&](const Reading& each) { return is_conventional(each); });
    prefer(readings, [](const Reading& each) { return !each.repeats_a_plane; });
    if (readings.size() == 1) return checked(readings[0].spec);
    const std::vector<Reading> all = readings;
    prefer(readings, [](const Reading& each) { return has_one_grid(involved(each.spec)); });
    prefer(readings,
           [](const Reading& each) { return has_one_grid(each.spec.inputs) && has_one_grid(each.spec.targets); });
    FieldSpec first = checked(readings[0].spec);
    if (readings.size() == 1 && !may_hide_unequal_grids(first)) return first;
    std::vector<std::string> options;
    for (const Reading& each : readings.size() > 1 ? readings : all) options.push_back("N" + each.letters);
    reject(fmt::format("where an axis could hold channels (C) or belong to the grid (D, H, W). Pass --axes {}",
                       fmt::join(options, " or ")));
  }

  FieldSpec checked(FieldSpec spec) const {
    const Variables all = involved(spec);
    if (context_.maps_fields ? !has_one_grid(all) : !has_one_grid(spec.inputs) || !has_one_grid(spec.targets))
      reject("whose grids differ. Bring them onto one grid; or if an axis holds channels, mark it with C in --axes");
    for (const VariableSpec& each : all) {
      const auto is_transposed = [&](const VariableSpec& other) {
        return are_transposed(each.grid_dimensions(), other.grid_dimensions());
      };
      if (std::ranges::any_of(all, is_transposed))
        reject("whose dimensions are in different orders. Transpose them to one order");
    }
    return spec;
  }

 private:
  /// Targets that are not fields have no say in the axes.
  static Variables involved(const FieldSpec& spec) {
    Variables all = spec.inputs;
    if (spec.has_field_targets) all.insert(all.end(), spec.targets.begin(), spec.targets.end());
    return all;
  }

  /// Keeps the readings that pass the test, if any does.
  static void prefer(std::vector<Reading>& readings, const std::function<bool(const Reading&)>& test) {
    if (std::ranges::any_of(readings, test)) std::erase_if(readings, std::not_fn(test));
  }

  static bool has_one_grid(const Variables& variables) {
    Shape first;
    return std::ranges::all_of(variables, [&](const VariableSpec& each) {
      if (first.empty()) first = each.grid();
      return each.grid().empty() || each.grid() == first;
    });
  }

  static bool follows_names(const Reading& reading) {
    for (const VariableSpec& each : involved(reading.spec)) {
      for (std::size_t axis = 0; axis < each.axes.size(); ++axis) {
        if (declared_use(each.dimensions[axis]) == (each.axes[axis] == 'C' ? AxisUse::grid : AxisUse::channels))
          return false;
      }
    }
    return true;
  }

  static bool has_flat_side(const Reading& reading) {
    return std::ranges::any_of(involved(reading.spec),
                               [](const VariableSpec& each) { return std::ranges::count(each.grid(), 1) > 0; });
  }

  /// Rows are features and matrices are images, as for NumPy arrays. For fields, that holds only where no side is
  /// short.
  bool is_conventional(const Reading& reading) const {
    const Variables all = involved(reading.spec);
    const Shape& shape =
        std::ranges::max_element(all, {}, [](const VariableSpec& each) { return each.shape.size(); })->shape;
    if (spec_.has_field_targets)
      return reading.letters == (rank_ == 1 ? "W" : "HW") && (rank_ == 1 || std::ranges::min(shape) > few_channels);
    if (rank_ < 3) return reading.letters == (rank_ == 1 ? "C" : "HW");
    const bool are_first = shape.front() <= few_channels;
    return rank_ == 3 && are_first != (shape.back() <= few_channels) && reading.letters == (are_first ? "CHW" : "HWC");
  }

  /// [N, 32, 64, 64] and [N, 16, 64, 64] could have many channels, or be volumes that do not match.
  static bool may_hide_unequal_grids(const FieldSpec& spec) {
    return std::ranges::all_of(
        involved(spec), [](const VariableSpec& each) { return each.grid().empty() || each.channels() > few_channels; });
  }

  /// Beside a grid of one axis, an input of one axis lies on the grid or holds parameters.
  static void find_parameters(FieldSpec& spec) {
    if (spec.inputs.size() < 2) return;
    const bool do_sides_differ = !has_one_grid(spec.inputs);
    std::int64_t side = 0;
    for (const VariableSpec& each : spec.has_field_targets && !spec.targets.empty() ? spec.targets : spec.inputs)
      side = std::max(side, element_count(each.grid()));
    for (VariableSpec& each : spec.inputs) {
      if (each.axes != "W") continue;
      const AxisUse use = declared_use(each.dimensions[0]);
      const bool is_short = do_sides_differ && each.shape[0] != side && each.shape[0] <= few_parameters;
      if (use == AxisUse::channels || (use == AxisUse::unknown && is_short)) each.axes = "C";
    }
  }

  /// A variable may lack the axes of channels, or those of the grid. An input with named dimensions may lack any.
  std::optional<Reading> read_as(const std::string& letters) const {
    Reading reading{letters, spec_};
    const std::size_t grid_axes = grid_axes_in(letters);
    const auto assign = [&](VariableSpec& each) {
      const std::size_t rank = each.shape.size();
      each.axes = rank == letters.size() ? letters : rank == grid_axes ? grid_letters(rank) : std::string(rank, 'C');
      return rank == letters.size() || rank == grid_axes || rank <= 1;
    };
    const auto has_grid = [](const VariableSpec& each) { return !each.grid().empty(); };
    FieldSpec& spec = reading.spec;
    const Variables all = involved(spec_);
    const auto assign_input = [&](VariableSpec& each) {
      const std::size_t rank = each.shape.size();
      const auto whole = std::ranges::find_if(all, [&](const VariableSpec& other) {
        return other.shape.size() == letters.size() && are_part_of(each.dimensions, other.dimensions);
      });
      if (whole == all.end()) return assign(each);
      broadcast_to(each, *whole, letters);
      if (rank > 1 && each.shape.size() > rank) reading.repeats_a_plane = true;
      return true;
    };
    if (!std::ranges::all_of(spec.inputs, assign_input) ||
        (spec.has_field_targets &&
         !(std::ranges::all_of(spec.targets, assign) && std::ranges::all_of(spec.targets, has_grid))))
      return std::nullopt;
    if (grid_axes == 1) find_parameters(spec);
    const bool fits = !context_.maps_fields || std::ranges::any_of(spec.inputs, has_grid);
    return fits ? std::optional(std::move(reading)) : std::nullopt;
  }

  [[noreturn]] void reject(const std::string& problem) const {
    std::vector<std::string> shown;
    std::vector<std::pair<Shape, std::vector<std::string>>> seen;
    for (const VariableSpec& each : involved(spec_)) {
      if (shown.size() >= 4 && std::ranges::count(seen, std::pair(each.shape, each.dimensions)) > 0) continue;
      seen.emplace_back(each.shape, each.dimensions);
      if (std::ranges::count(shown, describe_variable(each)) == 0) shown.push_back(describe_variable(each));
    }
    io::reject(file_, fmt::format("has {}, {}", fmt::join(shown, " and "), problem));
  }

  const FieldSpec& spec_;
  const OpenContext& context_;
  const std::string& file_;
  std::size_t rank_ = 0;
};

/// Rows of targets are fields only if something says so, since they could be a sample's several numbers.
bool are_field_targets(const FieldSpec& spec, const FieldSpec& known, const OpenContext& context) {
  if (context.maps_fields) return true;
  if (!known.targets.empty()) return known.has_field_targets;
  const bool has_line = grid_axes_in(context.options.axes) == (spec.has_file_per_sample ? 1 : 2);
  return std::ranges::any_of(spec.targets, [&](const VariableSpec& target) {
    if (target.shape.size() != 1) return target.shape.size() > 1 && element_count(target.shape) > 1;
    const auto shares_line = [&](const VariableSpec& input) {
      return std::ranges::count(input.shape, target.shape[0]) > 0;
    };
    return declared_use(target.dimensions[0]) == AxisUse::grid ||
           (has_line && std::ranges::any_of(spec.inputs, shares_line));
  });
}

/// Returns whether the variables are as many as the known ones, and have their axes with as many channels.
bool take_known_axes(Variables& variables, const Variables& known) {
  if (variables.size() != known.size()) return false;
  for (std::size_t each = 0; each < known.size(); ++each) {
    if (variables[each].shape.size() != known[each].axes.size()) return false;
    variables[each].axes = known[each].axes;
    if (variables[each].channels() != known[each].channels()) return false;
  }
  return true;
}

void require_fields(const FieldSpec& spec, const std::string& file) {
  const auto is_scalar = [](const VariableSpec& each) { return each.shape.empty(); };
  const auto scalar = std::ranges::find_if(spec.targets, is_scalar);
  if (scalar == spec.targets.end()) return;
  io::reject(file, fmt::format("has one value of {} for each sample, but the model is to predict fields. {}",
                               io::quoted(scalar->name),
                               std::ranges::all_of(spec.targets, is_scalar) ? "Use another model, such as cnn or mlp"
                                                                            : "Predict it in a run of its own"));
}

}  // namespace

void choose_variable_axes(FieldSpec& spec, const FieldSpec& known, const OpenContext& context,
                          const std::string& file) {
  spec.has_field_targets = are_field_targets(spec, known, context);
  if (spec.has_field_targets) require_fields(spec, file);
  for (VariableSpec& each : spec.targets) each.axes.assign(each.shape.size(), 'C');
  const AxisChooser chooser(spec, context, file);
  FieldSpec as_known = spec;
  broadcast_as_known(as_known.inputs, known.inputs);
  if (!context.options.axes.empty()) {
    spec = chooser.apply_flag();
  } else if (take_known_axes(as_known.inputs, known.inputs) &&
             (!spec.has_field_targets || spec.targets.empty() || take_known_axes(as_known.targets, known.targets))) {
    spec = chooser.checked(as_known);
  } else {
    spec = chooser.infer();
  }
}

bool are_transposed(const std::vector<std::string>& some, const std::vector<std::string>& others) {
  return some != others && std::ranges::count(some, "") == 0 && std::ranges::is_permutation(some, others);
}

std::string describe_variable(const VariableSpec& variable) {
  std::string text = io::quoted(variable.name) + " of [N";
  for (std::size_t axis = 0; axis < variable.shape.size(); ++axis)
    text += fmt::format(", {}{}{}", variable.dimensions[axis], variable.dimensions[axis].empty() ? "" : "=",
                        variable.shape[axis]);
  return text + "]";
}

}  // namespace ringfuse::data
