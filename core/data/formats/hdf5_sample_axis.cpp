#include <algorithm>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <ringfuse/core/data/formats/dimension_names.hpp>
#include <ringfuse/core/data/formats/hdf5_sample_axis.hpp>
#include <ringfuse/core/io/hdf5_file.hpp>
#include <ringfuse/core/io/text.hpp>

namespace ringfuse::data {
namespace {

void require_same_samples(const std::string& path, const io::Hdf5Dataset& first, const io::Hdf5Dataset& other) {
  if (other.shape.empty())
    io::reject(io::name_dataset(path, other.name),
               "is a single value. Give it one for each sample; or if the file is one sample, pass --axes without N");
  // NetCDF stores a variable only up to its last written record.
  const bool are_records = first.is_netcdf && !first.dimensions[0].empty() &&
                           first.dimensions[0] == other.dimensions[0] && first.holds_numbers() && other.holds_numbers();
  if (other.rows() != first.rows() && !are_records) {
    io::reject(
        path,
        fmt::format("has {} samples in {} of {}, but {} in {} of {}. Give all of them the samples as their first axis",
                    first.rows(), io::quoted(first.name), to_string(first.shape), other.rows(), io::quoted(other.name),
                    to_string(other.shape)));
  }
  if (other.dimensions[0].empty() ||
      std::count(first.dimensions.begin() + 1, first.dimensions.end(), other.dimensions[0]) == 0 ||
      other.dimensions[0] == first.dimensions[0])
    return;
  io::reject(path, fmt::format("has {} along {}, but {} along {}. Give all of them the samples as their first axis",
                               io::quoted(first.name), io::quoted(first.dimensions[0]), io::quoted(other.name),
                               io::quoted(other.dimensions[0])));
}

/// Whether `dataset` lies on the grid of `largest`, without its first axis.
bool is_on_grid_alone(const std::string& path, const io::Hdf5Dataset& dataset, const io::Hdf5Dataset& largest) {
  const Shape& shape = dataset.shape;
  if (shape.empty() || shape.size() >= largest.shape.size()) return false;
  if (!dataset.dimensions[0].empty() && !largest.dimensions[0].empty()) {
    return std::ranges::count(dataset.dimensions, largest.dimensions[0]) == 0 &&
           std::ranges::count(largest.dimensions, dataset.dimensions[0]) > 0;
  }
  // A flat dataset of another length is more likely a mistake in the count of samples.
  if (shape.size() == 1 || std::ranges::search(std::span(largest.shape).subspan(1), shape).empty()) return false;
  if (dataset.rows() != largest.rows()) return true;
  io::reject(io::name_dataset(path, dataset.name),
             fmt::format("has the shape {}, so beside {} of {} it could have a row for each sample or be one field for "
                         "all. Name their dimensions, or use another number of samples",
                         to_string(shape), io::quoted(largest.name), to_string(largest.shape)));
}

/// `known` may have more dimensions than were stored, since it was broadcast.
bool has_samples_as_known(const io::Hdf5Dataset& dataset, const VariableSpec& known) {
  const std::vector<std::string>& names = dataset.dimensions;
  if (names.empty()) return true;
  if (are_part_of(names, known.dimensions)) return false;
  return are_part_of({names.begin() + 1, names.end()}, known.dimensions) || names.size() != known.shape.size();
}

}  // namespace

void require_samples_first(const std::string& path, const io::Hdf5Dataset& dataset,
                           const std::vector<VariableSpec>& known) {
  const std::vector<std::string>& names = dataset.dimensions;
  if (names.size() < 2 || !lies_within_a_sample(names[0])) return;
  const std::vector<std::string> rest(names.begin() + 1, names.end());
  if (std::ranges::count(known, rest, &VariableSpec::dimensions) > 0) return;  // Training was given --axes.
  io::reject(
      io::name_dataset(path, dataset.name),
      fmt::format("has the dimensions ({}), but the first must count the samples. Transpose it so; or if the "
                  "file is one sample, pass --axes without N, as in HW; or if each {} is one, pass --axes with N",
                  fmt::join(names, ", "), io::quoted(names[0])));
}

std::vector<bool> find_sample_axes(const std::string& path, const std::vector<io::Hdf5Dataset>& datasets,
                                   std::size_t input_count, const std::vector<VariableSpec>& known) {
  const io::Hdf5Dataset& largest =
      *std::ranges::max_element(datasets, {}, [](const io::Hdf5Dataset& each) { return each.shape.size(); });
  std::vector<bool> has_axis(datasets.size(), true);
  for (std::size_t each = 0; each < input_count; ++each) {
    has_axis[each] = known.size() == input_count ? has_samples_as_known(datasets[each], known[each])
                                                 : !is_on_grid_alone(path, datasets[each], largest);
  }
  if (std::count(has_axis.begin(), has_axis.begin() + static_cast<std::ptrdiff_t>(input_count), true) == 0)
    has_axis.assign(datasets.size(), true);
  const io::Hdf5Dataset& first = datasets[std::ranges::find(has_axis, true) - has_axis.begin()];
  for (std::size_t each = 0; each < datasets.size(); ++each) {
    if (has_axis[each]) require_same_samples(path, first, datasets[each]);
  }
  return has_axis;
}

}  // namespace ringfuse::data
