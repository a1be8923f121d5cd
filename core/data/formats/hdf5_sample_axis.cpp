#include <algorithm>

#include <fmt/format.h>

#include <ringfuse/core/data/formats/hdf5_sample_axis.hpp>
#include <ringfuse/core/io/hdf5_file.hpp>
#include <ringfuse/core/io/text.hpp>

namespace ringfuse::data {
namespace {

void require_same_samples(const std::string& path, const io::Hdf5Dataset& first, const io::Hdf5Dataset& other) {
  if (other.shape.empty())
    io::reject(io::name_dataset(path, other.name),
               "is a single value. Give it one for each sample; or if the file is one sample, pass --axes without N");
  if (other.rows() != first.rows()) {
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

}  // namespace

std::vector<bool> find_sample_axes(const std::string& path, const std::vector<io::Hdf5Dataset>& datasets,
                                   std::size_t input_count, const std::vector<VariableSpec>& known) {
  const io::Hdf5Dataset& largest =
      *std::ranges::max_element(datasets, {}, [](const io::Hdf5Dataset& each) { return each.shape.size(); });
  std::vector<bool> has_axis(datasets.size(), true);
  for (std::size_t each = 0; each < input_count; ++each) {
    const Shape& shape = datasets[each].shape;
    has_axis[each] = known.size() == input_count ? shape.empty() || shape.size() != known[each].shape.size()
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
