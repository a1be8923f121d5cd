#pragma once

#include <optional>

#include <ringfuse/core/data/discovery/open_context.hpp>
#include <ringfuse/core/data/formats/samples.hpp>

// The formats of images and features. Each turns the files of one split into Samples. To add a format:
//
//   1. Add a FileKind in discovery/file_names.hpp, and give it its extensions in `kind_of_file` (file_names.cpp). If
//      its files may have none, also recognise its first bytes in `kind_by_contents` (discovery/split_files.cpp), which
//      sees the files that --data names or matches.
//   2. Write `Samples open_NAME(OpenContext&, const Split&)` in formats/NAME.cpp. Start from cifar.cpp for samples of
//      one size, or from shards.cpp for encoded images. Declare it below, and list the file in core/CMakeLists.txt.
//   3. Add its case to `open_split` in formats.cpp.
//   4. Name it in `reject_unknown_data` (discovery/split_files.cpp), the help of --data, the README and docs/data.md.
//   5. Test it in tests/core/data/formats/test_NAME.py, listed in tests/core/data/CMakeLists.txt. Add it to WRITERS in
//      tests/core/data/test_jobs.py, which checks that every format trains to the same weights.
//
// Token files give no Samples: `read_token_layout` in token_file.cpp tells their formats apart.
//
// All functions here are collective, take a split that is not empty, and throw InputError. For prediction they read
// no labels, and set `Samples::unlabelled_count`.

namespace ringfuse::data {

/// Opens a split of images, features or fields in its format. Returns nothing for a table without a label column,
/// unless it is to be predicted.
std::optional<Samples> open_split(OpenContext& context, const Split& split, bool is_training_split);

/// IDX, .npy and .npz.
Samples open_arrays(OpenContext& context, const Split& split);

/// NumPy arrays whose inputs are fields.
Samples open_array_fields(OpenContext& context, const Split& split);

/// HDF5 and NetCDF-4.
Samples open_hdf5_files(OpenContext& context, const Split& split, bool is_training_split);

/// CIFAR-10's and CIFAR-100's binary batches.
Samples open_cifar(OpenContext& context, const Split& split);

/// CSV and TSV. The weights decide the columns, or else the first table does. Returns nothing if the label column is
/// missing.
std::optional<Samples> open_tables(OpenContext& context, const Split& split);

/// A folder of JPEG and PNG files for each class, as for torchvision's ImageFolder.
Samples open_class_folders(OpenContext& context, const Split& split, bool is_training_split);

/// For prediction: JPEG and PNG files, and all those in folders at any depth.
Samples open_image_files(OpenContext& context, const Split& split);

/// WebDataset's tar files, or pipes that carry them.
Samples open_shards(OpenContext& context, const Split& split);

}  // namespace ringfuse::data
