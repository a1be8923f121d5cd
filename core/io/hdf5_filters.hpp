#pragma once

#include <memory>

#include <ringfuse/core/io/hdf5_dataset.hpp>

// Decodes chunks that have the common filters. The library would do that for one thread at a time.

namespace ringfuse::io {

/// Returns the unpacked size, or 0 if the input is damaged or does not fit.
std::size_t unpack_lzf(std::span<const std::byte> packed, std::span<std::byte> out);

/// Reads a chunk and undoes its filters, other than those with a bit in `skipped`. Returns nothing if it is damaged.
std::optional<Bytes> decode_chunk(const Hdf5Dataset& dataset, const FileRange& stored, std::uint32_t skipped);

}  // namespace ringfuse::io
