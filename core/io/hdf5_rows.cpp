#include <algorithm>
#include <cstring>

#include <fmt/format.h>

#include <ringfuse/core/io/hdf5_file.hpp>
#include <ringfuse/core/io/hdf5_filters.hpp>
#include <ringfuse/core/io/hdf5_rows.hpp>

namespace ringfuse::io {
namespace {

bool is_read_by_chunk(const Hdf5Dataset& dataset) { return !dataset.chunk.empty() && !dataset.needs_library; }

/// Copies a box of values between two row-major arrays. The pointers are at its first value.
struct BoxCopy {
  const Shape& sides;
  const Shape& source;
  const Shape& target;
  std::int64_t value_bytes;

  void operator()(const std::byte* from, std::byte* to) const {
    // The last axes are one run of bytes, as far as the box covers both arrays.
    std::size_t outer = sides.size() - 1;
    std::int64_t unit = value_bytes;
    for (; outer > 0 && sides[outer] == source[outer] && sides[outer] == target[outer]; --outer) unit *= sides[outer];
    Shape place(outer);
    for (bool is_done = false; !is_done;) {
      std::int64_t read_at = 0;
      std::int64_t write_at = 0;
      for (std::size_t axis = 0; axis < outer; ++axis) {
        read_at = (read_at + place[axis]) * source[axis + 1];
        write_at = (write_at + place[axis]) * target[axis + 1];
      }
      std::memcpy(to + write_at * unit, from + read_at * unit, sides[outer] * unit);
      std::size_t axis = outer;
      while (axis > 0 && ++place[axis - 1] == sides[axis - 1]) place[--axis] = 0;
      is_done = axis == 0;
    }
  }
};

/// The first index of a part's chunk, on each axis.
Shape origin_of_part(const Hdf5Dataset& dataset, Range rows, std::int64_t part) {
  Shape origin(dataset.shape.size());
  for (std::size_t axis = origin.size(); axis-- > 1;) {
    const std::int64_t chunks = divide_up(dataset.shape[axis], dataset.chunk[axis]);
    origin[axis] = part % chunks * dataset.chunk[axis];
    part /= chunks;
  }
  origin[0] = (rows.begin / dataset.chunk[0] + part) * dataset.chunk[0];
  return origin;
}

void read_chunk_part(Hdf5Reader& file, const Hdf5Dataset& dataset, Range rows, const Shape& origin,
                     std::span<std::byte> out) {
  Shape start = origin;
  start[0] = std::max(origin[0], rows.begin);
  Shape sides(origin.size());
  std::int64_t place = 0;
  for (std::size_t axis = 0; axis < origin.size(); ++axis) {
    sides[axis] =
        std::min(origin[axis] + dataset.chunk[axis], axis == 0 ? rows.end() : dataset.shape[axis]) - start[axis];
    place = place * dataset.shape[axis] + start[axis] - (axis == 0 ? rows.begin : 0);
  }
  const std::int64_t width = dataset.type.bytes;
  std::byte* const to = &out[place * width];
  const std::optional<Hdf5Chunk> chunk = file.locate(dataset, origin);
  if (!chunk) {
    std::vector<std::byte> box(element_count(sides) * width);
    file.read(dataset, start, sides, box);
    return BoxCopy{sides, sides, dataset.shape, width}(box.data(), to);
  }
  const BoxCopy copy{sides, dataset.chunk, dataset.shape, width};
  const std::int64_t row_bytes = element_count(dataset.chunk) / dataset.chunk[0] * width;
  const std::int64_t skipped = (start[0] - origin[0]) * row_bytes;
  if (dataset.filters.empty()) {
    const auto size = static_cast<std::size_t>(sides[0] * row_bytes);
    if (std::equal(dataset.chunk.begin() + 1, dataset.chunk.end(), dataset.shape.begin() + 1))
      return chunk->stored.read(skipped, {to, size});
    std::vector<std::byte> stored(size);
    chunk->stored.read(skipped, stored);
    return copy(stored.data(), to);
  }
  const std::optional<Bytes> values = decode_chunk(dataset, chunk->stored, chunk->skipped_filters);
  if (!values)
    reject_damaged(name_dataset(chunk->stored.name, dataset.name),
                   fmt::format("has a corrupt chunk at {}", to_string(origin)));
  copy(&values->view[skipped], to);
}

}  // namespace

std::int64_t count_parts(const Hdf5Dataset& dataset, Range rows) {
  if (!is_read_by_chunk(dataset)) return 1;
  std::int64_t parts = divide_up(rows.end(), dataset.chunk[0]) - rows.begin / dataset.chunk[0];
  for (std::size_t axis = 1; axis < dataset.shape.size(); ++axis)
    parts *= divide_up(dataset.shape[axis], dataset.chunk[axis]);
  return parts;
}

void read_part(Hdf5Reader& file, const Hdf5Dataset& dataset, Range rows, std::int64_t part, std::span<std::byte> out) {
  if (is_read_by_chunk(dataset)) return read_chunk_part(file, dataset, rows, origin_of_part(dataset, rows, part), out);
  Shape origin(dataset.shape.size());
  Shape sides = dataset.shape;
  if (!sides.empty()) std::tie(origin[0], sides[0]) = std::tie(rows.begin, rows.size);
  file.read(dataset, origin, sides, out);
}

void read_rows(Hdf5Reader& file, const Hdf5Dataset& dataset, Range rows, std::span<std::byte> out) {
  const std::int64_t parts = count_parts(dataset, rows);
  for (std::int64_t part = 0; part < parts; ++part) read_part(file, dataset, rows, part, out);
}

}  // namespace ringfuse::io
