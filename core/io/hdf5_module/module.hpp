#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include <ringfuse/core/io/hdf5_dataset.hpp>

// The HDF5 library is a module, since loading it and all that it links takes longer than the rest of a job's start. It
// never touches storage itself: its file driver reads through the host's core/io, and writes into memory.

namespace ringfuse::io {

/// What the module calls in the program that loaded it.
struct Hdf5Host {
  /// The range has no file if nothing is at the path.
  FileRange (*open)(const std::string& path);
  void (*read)(const FileRange& file, std::int64_t at, std::span<std::byte> out);

  /// Returns the unpacked size, or 0 if the input is damaged or does not fit.
  std::size_t (*unpack_lzf)(std::span<const std::byte> packed, std::span<std::byte> out);
};

struct Hdf5Chunk {
  FileRange stored;
  std::uint32_t skipped_filters = 0;  ///< A bit for each filter that was not applied to it.
};

/// An open file. Thread-safe: all calls into the library take turns. Bad content is an InputError.
class Hdf5Reader {
 public:
  static constexpr std::size_t max_listed = 10000;

  virtual ~Hdf5Reader() = default;

  /// The datasets in all groups, among the first `max_listed` links. They have only their shapes and types.
  virtual std::vector<Hdf5Dataset> list() = 0;

  /// Nothing if there is no dataset of that name.
  virtual std::optional<Hdf5Dataset> describe(const std::string& name) = 0;

  /// Finds the chunk that starts at `origin`, without reading it. Nothing if only `read` can give its values.
  virtual std::optional<Hdf5Chunk> locate(const Hdf5Dataset& dataset, const Shape& origin) = 0;

  /// Reads a box of numbers, in the dataset's `type`.
  virtual void read(const Hdf5Dataset& dataset, const Shape& origin, const Shape& sides, std::span<std::byte> out) = 0;

  virtual std::vector<std::string> read_texts(const Hdf5Dataset& dataset, Range rows) = 0;
};

/// Bytes for a place in a file.
struct FilePiece {
  std::int64_t offset = 0;
  std::string bytes;

  static auto fields(auto& self) { return std::tie(self.offset, self.bytes); }
};

/// A new file, all but its datasets' values.
struct Hdf5Layout {
  std::int64_t size = 0;
  std::vector<FilePiece> metadata;      ///< To be written in this order.
  std::vector<std::int64_t> addresses;  ///< Where each dataset's values belong.
};

struct Hdf5Module {
  static constexpr const char* name = "hdf5";
  static constexpr const char* library = "HDF5";

  /// Call it first.
  void (*start)(const Hdf5Host& host);

  std::unique_ptr<Hdf5Reader> (*open)(const std::string& path);

  /// Takes each dataset's name, shape, type, attributes, `is_scale` and `scales`, which must come before it. A scale
  /// with an `unreadable_type` has no values, and only names a dimension. `attributes` are those of the file.
  Hdf5Layout (*lay_out)(const std::vector<Hdf5Dataset>& datasets, const std::vector<Hdf5Attribute>& attributes);
};

}  // namespace ringfuse::io
