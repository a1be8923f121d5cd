#pragma once

#include <optional>

#include <ringfuse/core/data/discovery/splits.hpp>
#include <ringfuse/core/data/formats/samples.hpp>
#include <ringfuse/core/image/decoder.hpp>
#include <ringfuse/core/io/extent.hpp>

// Each opens one part, which is never empty. All are collective, and throw InputError.

namespace ringfuse::data {

inline constexpr std::int64_t max_image_file_bytes = std::int64_t{256} << 20;

/// Not collective.
inline std::span<const std::uint8_t> read_image_file(const io::Extent& file, Buffer& room) {
  if (file.size > max_image_file_bytes) throw image::Undecodable(file.name + " has more than 256 MiB");
  if (std::ssize(room) < file.size) room.resize(file.size);
  const std::span bytes = std::span(room).first(file.size);
  file.read(0, std::as_writable_bytes(bytes));
  return bytes;
}

/// IDX, .npy and .npz.
Samples open_arrays(OpenContext& context, const Split& part);

Samples open_cifar(OpenContext& context, const Split& part);

/// The weights settle the columns, or else the first table does. Gives nothing for one that has all but the label.
std::optional<Samples> open_tables(OpenContext& context, const Split& part);

Samples open_class_folders(OpenContext& context, const Split& part, bool is_training_part);

/// WebDataset's tar files, or pipes that carry them.
Samples open_shards(OpenContext& context, const Split& part);

}  // namespace ringfuse::data
