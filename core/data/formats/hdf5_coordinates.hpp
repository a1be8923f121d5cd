#pragma once

#include <string>
#include <vector>

#include <ringfuse/core/data/discovery/open_context.hpp>
#include <ringfuse/core/io/hdf5_dataset.hpp>

namespace ringfuse::data {

/// The values along a dimension, such as times or latitudes; or an auxiliary one, such as the latitudes of a curved
/// grid.
struct Coordinate {
  io::Hdf5Dataset dataset;  ///< It `is_scale` unless it is auxiliary.
  std::string values;
};

struct Coordinates {
  std::string sample_dimension;  ///< Empty if it has no name.
  std::vector<Coordinate> variables;
  std::vector<std::string> warnings;
};

/// The coordinates of a dataset that goes on through several files. Those along the samples are joined. Any other must
/// be the same in all files, or is left out with a warning. Throws InputError.
Coordinates read_coordinates(const std::vector<DatasetSource>& sources, bool has_file_per_sample);

}  // namespace ringfuse::data
