#include <algorithm>
#include <set>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <ringfuse/core/io/utf8.hpp>
#include <ringfuse/launch/output/netcdf_dimensions.hpp>

namespace ringfuse::launch {
namespace {

/// A target on the grid of the inputs takes their names for it, since the coordinates are theirs.
std::vector<std::string> wanted_dimensions(const data::VariableSpec& target, const data::FieldSpec& spec) {
  std::vector<std::string> of_inputs;
  for (const data::VariableSpec& input : spec.inputs) {
    if (input.grid() == target.grid() && (of_inputs.empty() || of_inputs[0].empty()))
      of_inputs = input.grid_dimensions();
  }
  std::vector<std::string> names = target.dimensions;
  std::size_t side = 0;
  for (std::size_t axis = 0; axis < names.size(); ++axis) {
    if (target.axes[axis] == 'C') {
      if (names[axis].empty()) names[axis] = "channel";
      continue;
    }
    if (!of_inputs.empty() && !of_inputs[side].empty()) names[axis] = of_inputs[side];
    if (names[axis].empty()) names[axis] = fmt::format("dim_{}", side);
    ++side;
  }
  return names;
}

class DimensionTable {
 public:
  DimensionTable(const std::vector<io::Hdf5Dataset>& targets, const data::Coordinates& coordinates)
      : coordinates_(coordinates) {
    for (const io::Hdf5Dataset& each : targets) taken_.insert(each.name.substr(0, each.name.find('/')));
  }

  /// Gives the dataset's next axis a dimension of that name, or of a numbered one if the name means something else.
  void attach(io::Hdf5Dataset& dataset, const std::string& wanted) {
    const std::int64_t size = dataset.shape[dataset.scales.size()];
    std::string name = wanted;
    for (int number = 2; taken_.contains(name); name = fmt::format("{}_{}", wanted, number++)) {
      if (size_of(name) == size && std::ranges::count(dataset.scales, name) == 0) break;
    }
    dataset.scales.push_back(name);
    if (!taken_.insert(name).second) return;
    data::Coordinate made{{name, {size}, {io::ElementType::Kind::real, 4}, "no values"}, ""};
    for (const data::Coordinate& each : coordinates_.variables) {
      if (each.dataset.is_scale && each.dataset.name == name && each.dataset.shape == Shape{size}) made = each;
    }
    made.dataset.is_scale = true;
    made.dataset.scales.clear();
    found_.push_back(std::move(made));
  }

  /// An auxiliary coordinate is left out unless the file has all its dimensions.
  void add_auxiliary(data::Coordinate coordinate) {
    io::Hdf5Dataset& dataset = coordinate.dataset;
    for (std::size_t axis = 0; axis < dataset.shape.size(); ++axis) {
      if (size_of(dataset.dimensions[axis]) != dataset.shape[axis]) return;
    }
    if (!taken_.insert(dataset.name).second) return;
    dataset.scales = dataset.dimensions;
    found_.push_back(std::move(coordinate));
  }

  /// As an array of characters, which every version of NetCDF reads.
  void add_file_names(const std::vector<std::string>& names, const std::string& sample_dimension) {
    std::int64_t length = 1;
    for (const std::string& name : names) length = std::max(length, std::ssize(io::as_utf8(name)));
    data::Coordinate made{{"file", {std::ssize(names), length}, {io::ElementType::Kind::text}}, ""};
    while (taken_.contains(made.dataset.name)) made.dataset.name += "_name";
    for (const std::string& name : names) {
      const std::size_t end = made.values.size() + length;
      made.values.append(io::as_utf8(name)).resize(end);
    }
    made.dataset.attributes = {io::text_attribute("_Encoding", "utf-8")};
    made.dataset.scales = {sample_dimension};
    attach(made.dataset, "file_name_length");
    made.dataset.dimensions = made.dataset.scales;
    add_auxiliary(std::move(made));
  }

  /// Names the auxiliary coordinates that apply to the dataset in its attribute.
  void list_auxiliaries(io::Hdf5Dataset& dataset) const {
    std::vector<std::string> names;
    const auto has = [&](const std::string& dimension) { return std::ranges::count(dataset.scales, dimension) > 0; };
    for (const auto& [each, values] : found_) {
      if (!each.is_scale && (each.type.is_text() || std::ranges::all_of(each.scales, has))) names.push_back(each.name);
    }
    if (!names.empty())
      dataset.attributes.push_back(io::text_attribute("coordinates", fmt::format("{}", fmt::join(names, " "))));
  }

  std::vector<data::Coordinate> finish() && { return std::move(found_); }

 private:
  /// -1 unless it is a dimension.
  std::int64_t size_of(const std::string& name) const {
    for (const auto& [each, values] : found_) {
      if (each.is_scale && each.name == name) return each.shape[0];
    }
    return -1;
  }

  const data::Coordinates& coordinates_;
  std::set<std::string> taken_;
  std::vector<data::Coordinate> found_;
};

}  // namespace

std::vector<data::Coordinate> add_dimensions(std::vector<io::Hdf5Dataset>& targets, const data::FieldSpec& spec,
                                             const data::Coordinates& coordinates,
                                             const std::vector<std::string>& file_names) {
  DimensionTable table(targets, coordinates);
  for (std::size_t each = 0; each < targets.size(); ++each) {
    table.attach(targets[each], coordinates.sample_dimension.empty() ? "sample" : coordinates.sample_dimension);
    for (const std::string& name : wanted_dimensions(spec.targets[each], spec)) table.attach(targets[each], name);
  }
  for (const data::Coordinate& each : coordinates.variables) {
    if (!each.dataset.is_scale) table.add_auxiliary(each);
  }
  if (!file_names.empty()) table.add_file_names(file_names, targets[0].scales[0]);
  for (io::Hdf5Dataset& each : targets) table.list_auxiliaries(each);
  return std::move(table).finish();
}

}  // namespace ringfuse::launch
