#pragma once

#include <ringfuse/core/data/discovery/open_context.hpp>
#include <ringfuse/core/io/hdf5_file.hpp>

// Which datasets of an HDF5 file are the inputs and the targets. All here throws InputError.

namespace ringfuse::data {

struct DatasetNames {
  std::vector<std::string> inputs;
  std::vector<std::string> targets;  ///< None for prediction.

  static auto fields(auto& self) { return std::tie(self.inputs, self.targets); }
};

/// From the flags, else from the weights or the split before, else the only choice that the file leaves.
DatasetNames choose_datasets(const OpenContext& context, const Entry& entry);

/// The dataset of that name within the entry's split. `flag` is for the error if there is none.
io::Hdf5Dataset find_dataset(io::Hdf5Reader& file, const std::string& path, const Entry& entry, const std::string& name,
                             std::string_view flag);

}  // namespace ringfuse::data
