#pragma once

#include <functional>

#include <ringfuse/core/data/discovery/open_context.hpp>
#include <ringfuse/core/io/hdf5_set.hpp>

// A compressed chunk often spans many samples, and must be unpacked whole to give one. Such chunks are cached. If the
// cache is too small for the order of reading, they are unpacked once, into a staging file.

namespace ringfuse::data {

struct Hdf5Rows {
  std::shared_ptr<io::Hdf5Set> files;

  /// As `Hdf5Set::read`.
  std::function<void(std::size_t member, std::size_t dataset, Range rows, std::span<std::byte> out)> read;
};

enum class RowOrder : std::uint8_t { whole_files, sequential, shuffled };

/// Collective. Throws InputError for a damaged chunk.
Hdf5Rows open_hdf5_rows(OpenContext& context, std::vector<io::Hdf5Set::Member> members, RowOrder order);

}  // namespace ringfuse::data
