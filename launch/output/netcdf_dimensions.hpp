#pragma once

#include <ringfuse/core/data/formats/hdf5_coordinates.hpp>

// NetCDF and xarray need a named dimension for each axis of a dataset.

namespace ringfuse::launch {

/// Attaches a dimension to each axis of `targets`, which are the datasets of `spec.targets`. Returns the datasets that
/// those refer to, in the order in which to create them: the dimensions, the inputs' coordinates that fit them, and
/// `file_names` if each sample has one.
std::vector<data::Coordinate> add_dimensions(std::vector<io::Hdf5Dataset>& targets, const data::FieldSpec& spec,
                                             const data::Coordinates& coordinates,
                                             const std::vector<std::string>& file_names);

}  // namespace ringfuse::launch
