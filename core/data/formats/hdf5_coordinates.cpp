#include <algorithm>
#include <bit>

#include <fmt/format.h>

#include <ringfuse/core/data/formats/hdf5_coordinates.hpp>
#include <ringfuse/core/data/formats/time_units.hpp>
#include <ringfuse/core/io/hdf5_file.hpp>
#include <ringfuse/core/io/hdf5_rows.hpp>
#include <ringfuse/core/io/text.hpp>

namespace ringfuse::data {
namespace {

constexpr std::int64_t max_coordinate_bytes = std::int64_t{256} << 20;

/// These describe the file's structure, or variables that are not copied.
bool is_structural(const io::Hdf5Attribute& attribute) {
  return attribute.name.starts_with("_Netcdf4") || attribute.name.starts_with("DIMENSION_") ||
         io::is_among(attribute.name, {"CLASS", "NAME", "_nc3_strict", "bounds", "coordinates", "climatology",
                                       "formula_terms", "actual_range"}) ||
         (attribute.type.kind == io::ElementType::Kind::real && attribute.type.bytes == 2);
}

/// Returns nothing for a dimension without values, and for those that are not plain numbers.
std::optional<Coordinate> read_coordinate(io::Hdf5Reader& file, std::optional<io::Hdf5Dataset> dataset) {
  if (!dataset || !dataset->holds_numbers() || dataset->shape.empty() ||
      dataset->text("NAME").starts_with(io::bare_dimension_mark) ||
      (dataset->type.kind == io::ElementType::Kind::real && dataset->type.bytes == 2))
    return std::nullopt;
  const std::int64_t bytes = dataset->rows() * dataset->row_bytes();
  if (bytes > max_coordinate_bytes) return std::nullopt;
  std::string values(bytes, '\0');
  if (bytes > 0) io::read_rows(file, *dataset, {0, dataset->rows()}, std::as_writable_bytes(std::span(values)));
  std::erase_if(dataset->attributes, is_structural);
  dataset->name = std::filesystem::path(dataset->name).filename();
  return Coordinate{std::move(*dataset), std::move(values)};
}

/// In NetCDF, each variable along an unlimited dimension has its own number of written records.
void fit_to_samples(Coordinates& found, const DatasetSource& source) {
  std::vector<Coordinate> kept;
  for (Coordinate& each : found.variables) {
    io::Hdf5Dataset& dataset = each.dataset;
    if (!found.sample_dimension.empty() && dataset.dimensions[0] == found.sample_dimension) {
      if (dataset.rows() < source.samples) {
        found.warnings.push_back(
            fmt::format("the predictions have no coordinate {}, since {} has it for only {} of its {} samples",
                        io::quoted(dataset.name), source.path, dataset.rows(), source.samples));
        continue;
      }
      dataset.shape[0] = source.samples;
      each.values.resize(source.samples * dataset.row_bytes());
    }
    kept.push_back(std::move(each));
  }
  found.variables = std::move(kept);
}

Coordinates coordinates_in(const DatasetSource& source, bool is_one_sample) {
  const std::unique_ptr<io::Hdf5Reader> file = io::open_hdf5(source.path);
  const std::optional<io::Hdf5Dataset> field = file->describe(source.dataset);
  if (!field) io::reject(source.path, "has changed since it was opened. Leave data alone while a job reads it");
  Coordinates found{is_one_sample || field->shape.empty() ? "" : field->dimensions[0]};
  for (std::size_t axis = 0; axis < field->shape.size(); ++axis) {
    if (field->scales[axis].empty()) continue;
    std::optional<Coordinate> scale = read_coordinate(*file, file->describe(field->scales[axis]));
    if (!scale || scale->dataset.shape.size() != 1) continue;
    if (scale->dataset.rows() != field->shape[axis] && (axis > 0 || is_one_sample)) continue;
    scale->dataset.name = field->dimensions[axis];
    scale->dataset.dimensions = {field->dimensions[axis]};
    found.variables.push_back(std::move(*scale));
  }
  for (const std::string& name : io::split(field->text("coordinates"), ' ')) {
    if (name.empty()) continue;
    std::optional<io::Hdf5Dataset> dataset =
        file->describe(std::filesystem::path(source.dataset).replace_filename(name));
    std::optional<Coordinate> auxiliary = read_coordinate(*file, dataset ? dataset : file->describe(name));
    if (auxiliary && !auxiliary->dataset.is_scale) found.variables.push_back(std::move(*auxiliary));
  }
  fit_to_samples(found, source);
  return found;
}

std::optional<TimeUnits> time_units_of(const io::Hdf5Dataset& dataset) {
  if (dataset.attribute("scale_factor") != nullptr || dataset.attribute("add_offset") != nullptr) return std::nullopt;
  return parse_time_units(dataset.text("units"), dataset.text("calendar"));
}

/// Seconds in fp64 hold whole hours and minutes exactly, which days would not.
void convert_to_seconds(Coordinate& times, const TimeUnits& own, const TimeUnits& wanted) {
  io::Hdf5Dataset& dataset = times.dataset;
  const io::ElementType fp64{io::ElementType::Kind::real, 8, std::endian::native == std::endian::big};
  const std::string units = "seconds since " + wanted.date;
  if (dataset.type == fp64 && dataset.text("units") == units) return;
  std::vector<double> seconds;
  for (std::size_t at = 0; at < times.values.size(); at += dataset.type.bytes) {
    const double stored = dataset.type.number_at(reinterpret_cast<const std::byte*>(&times.values[at]));
    seconds.push_back(stored * own.seconds + (own.origin - wanted.origin));
  }
  times.values.assign(reinterpret_cast<const char*>(seconds.data()), seconds.size() * sizeof(double));
  dataset.type = fp64;
  // Attributes with numbers, such as a valid range, are in the old units.
  std::erase_if(dataset.attributes,
                [](const io::Hdf5Attribute& each) { return !each.type.is_text() || each.name == "units"; });
  dataset.attributes.push_back(io::text_attribute("units", units));
}

/// xarray counts each file's times from its own first one.
void unify_times(Coordinate& all, Coordinate& next) {
  if (all.dataset.text("units") == next.dataset.text("units") && all.dataset.type == next.dataset.type) return;
  const std::optional<TimeUnits> first = time_units_of(all.dataset);
  const std::optional<TimeUnits> second = time_units_of(next.dataset);
  if (!first || !second) return;
  convert_to_seconds(all, *first, *first);
  convert_to_seconds(next, *second, *first);
}

/// Returns whether the next file's coordinate continues this one, or repeats it.
bool extend(Coordinate& all, Coordinate next, const std::string& sample_dimension) {
  unify_times(all, next);
  const io::Hdf5Dataset& first = all.dataset;
  const auto has_same = [&](const char* key) {
    const io::Hdf5Attribute* some = first.attribute(key);
    const io::Hdf5Attribute* other = next.dataset.attribute(key);
    return some != nullptr && other != nullptr ? *some == *other : some == other;
  };
  if (first.type != next.dataset.type || first.dimensions != next.dataset.dimensions ||
      !std::ranges::all_of(std::initializer_list<const char*>{"units", "calendar", "scale_factor", "add_offset"},
                           has_same))
    return false;
  if (sample_dimension.empty() || first.dimensions[0] != sample_dimension) return all.values == next.values;
  if (first.row_bytes() != next.dataset.row_bytes() || std::ssize(all.values) > max_coordinate_bytes) return false;
  all.dataset.shape[0] += next.dataset.rows();
  all.values += next.values;
  return true;
}

}  // namespace

Coordinates read_coordinates(const std::vector<DatasetSource>& sources, bool has_file_per_sample) {
  if (sources.empty()) return {};
  Coordinates all = coordinates_in(sources[0], has_file_per_sample);
  for (std::size_t each = 1; each < sources.size() && !all.variables.empty(); ++each) {
    const Coordinates next = coordinates_in(sources[each], has_file_per_sample);
    std::vector<Coordinate> kept;
    for (Coordinate& known : all.variables) {
      const auto same =
          std::ranges::find(next.variables, known.dataset.name, [](const Coordinate& one) { return one.dataset.name; });
      if (same != next.variables.end() && extend(known, *same, all.sample_dimension)) {
        kept.push_back(std::move(known));
        continue;
      }
      all.warnings.push_back(
          fmt::format("the predictions have no coordinate {}, since {} and {} differ in it or in its units",
                      io::quoted(known.dataset.name), sources[0].path, sources[each].path));
    }
    all.variables = std::move(kept);
  }
  return all;
}

}  // namespace ringfuse::data
