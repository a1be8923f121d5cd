#include <algorithm>

#include <ringfuse/core/data/formats/dimension_names.hpp>
#include <ringfuse/core/io/text.hpp>

namespace ringfuse::data {

AxisUse declared_use(const std::string& dimension) {
  const std::string name = io::lower_case(dimension);
  if (io::is_among(name, {"x",   "y",      "z",        "nx",        "ny",          "nz",       "h",   "w",
                          "lat", "lon",    "latitude", "longitude", "rlat",        "rlon",     "row", "rows",
                          "col", "column", "columns",  "width",     "south_north", "west_east"}))
    return AxisUse::grid;
  return io::is_among(name, {"c",        "chan",      "channel", "channels", "component", "components", "var",
                             "variable", "variables", "field",   "fields",   "band",      "bands",      "feature",
                             "features", "species",   "rgb",     "param",    "params",    "parameter",  "parameters"})
             ? AxisUse::channels
             : AxisUse::unknown;
}

bool lies_within_a_sample(const std::string& dimension) {
  const std::string name = io::lower_case(dimension);
  // The rows of a table are samples, and so are the columns of the atmosphere.
  if (io::is_among(name, {"row", "rows", "col", "column", "columns"})) return false;
  return declared_use(name) != AxisUse::unknown ||
         io::is_among(name, {"lev", "level", "levels", "plev", "pressure_level", "depth", "height", "bottom_top"});
}

bool are_part_of(const std::vector<std::string>& some, const std::vector<std::string>& all) {
  auto next = some.begin();
  for (const std::string& name : all) {
    if (name.empty() || std::ranges::count(all, name) > 1) return false;
    if (next != some.end() && *next == name) ++next;
  }
  return next == some.end() && !some.empty() && some.size() < all.size();
}

void broadcast_to(VariableSpec& variable, const VariableSpec& whole, const std::string& letters) {
  VariableSpec own{variable.name, {}, "", {}, variable.units};
  VariableSpec repeated = own;
  std::size_t next = 0;
  for (std::size_t axis = 0; axis < letters.size(); ++axis) {
    const bool is_stored = next < variable.shape.size() && variable.dimensions[next] == whole.dimensions[axis];
    const std::int64_t side = is_stored ? variable.shape[next++] : whole.shape[axis];
    const auto add_to = [&](VariableSpec& spec) {
      spec.shape.push_back(side);
      spec.axes += letters[axis];
      spec.dimensions.push_back(whole.dimensions[axis]);
    };
    if (is_stored) add_to(own);
    if (is_stored || letters[axis] != 'C') add_to(repeated);
  }
  variable = own.grid().empty() ? own : repeated;
}

void broadcast_as_known(std::vector<VariableSpec>& inputs, const std::vector<VariableSpec>& known) {
  for (std::size_t each = 0; each < inputs.size() && inputs.size() == known.size(); ++each) {
    VariableSpec whole = known[each];
    if (!are_part_of(inputs[each].dimensions, whole.dimensions)) continue;
    for (const VariableSpec& other : inputs) {
      for (std::size_t axis = 0; axis < other.shape.size(); ++axis) {
        const auto same = std::ranges::find(whole.dimensions, other.dimensions[axis]);
        if (same != whole.dimensions.end()) whole.shape[same - whole.dimensions.begin()] = other.shape[axis];
      }
    }
    broadcast_to(inputs[each], whole, whole.axes);
  }
}

}  // namespace ringfuse::data
