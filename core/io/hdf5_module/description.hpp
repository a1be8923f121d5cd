#pragma once

#include <ringfuse/core/io/hdf5_module/library.hpp>

namespace ringfuse::io::hdf5 {

/// Invalid if the path leads to no dataset. Throws for a link that leads nowhere.
Id open_dataset(const Call& call, hid_t file, const std::string& name);

/// The name, the shape, the type and `is_scale`.
Hdf5Dataset describe_briefly(const Call& call, hid_t dataset, const std::string& name);

/// Throws if a source of a virtual dataset is missing, which the library would read as fill values.
Hdf5Dataset describe_fully(const Call& call, hid_t file, hid_t dataset, const std::string& name);

}  // namespace ringfuse::io::hdf5
