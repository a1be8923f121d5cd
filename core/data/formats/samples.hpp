#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include <ringfuse/core/data/formats/labels.hpp>
#include <ringfuse/core/io/extent.hpp>
#include <ringfuse/core/shape.hpp>

namespace ringfuse::data {

inline constexpr std::int64_t max_sample_values = 1 << 20;
inline constexpr std::int64_t max_image_file_bytes = std::int64_t{256} << 20;

using Buffer = std::vector<std::uint8_t>;

/// Labelled samples as they are stored, whatever their format. The functions are safe to call from several threads.
struct Samples {
  enum class Storage : std::uint8_t { bytes, doubles, image_files };

  std::string format;  ///< As in "CSV".
  Storage storage = Storage::bytes;
  Shape shape;                ///< [height, width, channels]; empty for image files.
  bool are_features = false;  ///< Rows that are no images: [1, 1, features].
  Labels labels;

  /// Gives the sample's bytes, in `room` or elsewhere. Throws InputError, or image::Undecodable for a file.
  std::function<std::span<const std::uint8_t>(std::int64_t sample, Buffer& room)> read;

  Place place;
  Place label_place;
  std::string index_print{};  ///< Of image files: a fingerprint of their names or their sizes.
  bool are_pixels = false;    ///< By their format, or by the names of their columns.
  std::string label_name{};   ///< Of the column or the array.

  /// Of image files. Throws as `read` does.
  std::function<io::Extent(std::int64_t sample)> open{};

  std::int64_t size() const { return std::ssize(labels.numbers); }

  /// As in "images of 1x28x28".
  std::string describe_shape() const;
};

inline std::span<const double> as_doubles(std::span<const std::uint8_t> bytes) {
  return {reinterpret_cast<const double*>(bytes.data()), bytes.size() / sizeof(double)};
}

/// Reads a whole JPEG or PNG file into `scratch`. Throws image::Undecodable if it is too large.
std::span<const std::uint8_t> read_image_file(const io::Extent& file, Buffer& room);

/// Throws InputError unless the two could be in one batch. Image files go with any bytes.
void require_alike(const Samples& first, const Samples& second);

/// One after the other. Throws InputError.
Samples concatenate(std::vector<Samples> pieces);

/// Takes a fraction of the samples out, at random but the same for any seed. Throws InputError if none are left.
Samples split_off(Samples& samples, double fraction);

/// Values that are whole numbers from 0 to 255 become bytes; reading throws InputError for another one.
void store_as_bytes(Samples& samples);
void store_as_doubles(Samples& samples);

/// Up to `most` samples, evenly spread.
std::vector<std::int64_t> spread_over(std::int64_t samples, std::int64_t most);

}  // namespace ringfuse::data
