#pragma once

#include <ringfuse/core/io/hdf5_module/module.hpp>

// HDF5 files, which NetCDF-4 files are too. The first call loads the library, or throws an InputError that says why it
// cannot.

namespace ringfuse::io {

/// Whether a file's first 1,024 bytes show HDF5, or one of the older formats that `open_hdf5` names.
bool starts_as_hdf5(std::string_view start);

/// Throws InputError for a file that is damaged, has an older format, or is still being written.
std::unique_ptr<Hdf5Reader> open_hdf5(const std::filesystem::path& path);

/// See `Hdf5Module::lay_out`.
Hdf5Layout lay_out_hdf5(const std::vector<Hdf5Dataset>& datasets, const std::vector<Hdf5Attribute>& attributes);

/// Throws InputError unless the dataset holds numbers or text, and all its filters can be decoded.
void require_readable(const std::string& path, const Hdf5Dataset& dataset);

/// As in `ocean.h5: the dataset 'salinity'`.
std::string name_dataset(const std::string& path, const std::string& dataset);

}  // namespace ringfuse::io
