#pragma once

#include <ringfuse/core/io/hdf5_module/module.hpp>

// Reads rows of a dataset of numbers, chunk by chunk. `out` takes all of the rows, in the dataset's own type.

namespace ringfuse::io {

/// Several threads may read the rows together, a part each. A part is a chunk, or everything if the library reads it.
std::int64_t count_parts(const Hdf5Dataset& dataset, Range rows);
void read_part(Hdf5Reader& file, const Hdf5Dataset& dataset, Range rows, std::int64_t part, std::span<std::byte> out);

void read_rows(Hdf5Reader& file, const Hdf5Dataset& dataset, Range rows, std::span<std::byte> out);

}  // namespace ringfuse::io
