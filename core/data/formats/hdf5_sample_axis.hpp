#pragma once

#include <ringfuse/core/data/field_spec.hpp>
#include <ringfuse/core/io/hdf5_dataset.hpp>

namespace ringfuse::data {

/// For each of a file's inputs and then targets, whether its first axis counts the samples. An input without that
/// axis, such as the terrain's height, is the same for all samples. At least one input has it, and all those have as
/// many samples, but for NetCDF's unwritten records; otherwise this throws InputError. `known` are the inputs of the
/// weights, if any.
std::vector<bool> find_sample_axes(const std::string& path, const std::vector<io::Hdf5Dataset>& datasets,
                                   std::size_t input_count, const std::vector<VariableSpec>& known);

/// Throws InputError if the name of the first dimension says that it does not count samples, as "lat" does. `known` are
/// the inputs and targets of the weights, if any.
void require_samples_first(const std::string& path, const io::Hdf5Dataset& dataset,
                           const std::vector<VariableSpec>& known);

}  // namespace ringfuse::data
