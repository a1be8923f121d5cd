#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include <ringfuse/core/data/formats/labels.hpp>
#include <ringfuse/core/data/formats/targets.hpp>
#include <ringfuse/core/io/file_range.hpp>
#include <ringfuse/core/shape.hpp>

namespace ringfuse::data {

inline constexpr std::int64_t max_sample_values = 1 << 20;
inline constexpr std::int64_t max_image_file_bytes = std::int64_t{256} << 20;

using Buffer = std::vector<std::uint8_t>;

/// Takes the values of one channel at consecutive grid points, in the data's units and with NaN for a missing one.
using FieldVisitor =
    std::function<void(std::int64_t channel, std::int64_t first_point, std::span<const double> values)>;

/// Passes all of a sample's fields to `visit`, in pieces that fit into the processor's cache. Throws InputError.
using FieldReader = std::function<void(std::int64_t sample, Buffer& scratch, const FieldVisitor& visit)>;

/// What every format produces: the labels, and a function that reads sample i as it is stored. The functions are
/// thread-safe.
struct Samples {
  enum class Storage : std::uint8_t { bytes, doubles, image_files };

  std::string format;  ///< As in "CSV".
  Storage storage = Storage::bytes;
  Shape shape;                ///< [height, width, channels]; empty for image files.
  bool are_features = false;  ///< Rows of features, not images: [1, 1, features].
  Labels labels;

  /// Returns the sample's bytes, which may be in `scratch`. Throws InputError, or image::Undecodable for an image file.
  std::function<std::span<const std::uint8_t>(std::int64_t sample, Buffer& scratch)> read;

  SampleLocator location;
  SampleLocator label_location;
  std::string index_fingerprint{};  ///< For image files: a fingerprint of their names or sizes.
  bool are_pixels = false;          ///< The format or the column names say that the values are pixels.
  std::string label_name{};         ///< The name of the labels' column or array.

  /// Opens a sample's image file. Throws as `read` does.
  std::function<io::FileRange(std::int64_t sample)> open{};

  /// The name of a sample's file within the data; unset for rows of a table or an array.
  SampleLocator file_name{};

  /// The number of samples, if they have no class labels.
  std::int64_t unlabelled_count = 0;

  /// For a regression. `label_location` locates the targets too.
  std::int64_t target_count = 0;
  TargetReader read_targets{};

  /// For fields, these replace `read` and `read_targets`. `shape` is then [grid..., channels], and `target_count`
  /// counts channels.
  FieldReader read_input_fields{};
  FieldReader read_target_fields{};

  std::int64_t size() const { return labels.numbers.empty() ? unlabelled_count : std::ssize(labels.numbers); }

  /// As in "images of 1x28x28".
  std::string describe_shape() const;
};

inline std::span<const double> as_doubles(std::span<const std::uint8_t> bytes) {
  return {reinterpret_cast<const double*>(bytes.data()), bytes.size() / sizeof(double)};
}

/// Reads a whole JPEG or PNG file into `scratch`. Throws image::Undecodable if it is too large.
std::span<const std::uint8_t> read_image_file(const io::FileRange& file, Buffer& scratch);

/// Throws InputError unless the two have the same shape. Image files match images of any shape.
void require_same_shape(const Samples& first, const Samples& second);

/// Throws InputError unless the two have as many targets.
void require_same_targets(const Samples& first, const Samples& second);

/// Throws InputError if the pieces differ in shape, in their targets, or in whether their classes have names.
Samples concatenate(std::vector<Samples> pieces);

/// Removes a random fraction of the samples and returns it. The choice does not depend on --seed. Throws InputError if
/// no samples would remain.
Samples split_off(Samples& samples, double fraction);

/// Both convert the values as they are read. Reading as bytes throws InputError unless a value is a whole number from 0
/// to 255.
void store_as_bytes(Samples& samples);
void store_as_doubles(Samples& samples);

/// Up to `max_count` evenly spaced indices.
std::vector<std::int64_t> evenly_spaced(std::int64_t samples, std::int64_t max_count);

}  // namespace ringfuse::data
