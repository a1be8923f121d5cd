#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>

#include <ringfuse/core/dtype.hpp>
#include <ringfuse/core/shape.hpp>

namespace ringfuse::data {

struct SampleLayout {
  Shape input;
  DType type = DType::uint8;  ///< uint8 for pixels, int32 for tokens.
  Shape labels{};             ///< Of int32.

  std::int64_t input_bytes() const { return element_count(input) * size_of(type); }
};

/// Samples of one shape. Safe to read from several threads.
class Dataset {
 public:
  virtual ~Dataset() = default;

  virtual std::int64_t size() const = 0;
  virtual SampleLayout layout() const = 0;
  virtual void read(std::int64_t index, std::span<std::byte> input, std::span<std::int32_t> labels) const = 0;

  /// Of the contents, and the same however they are stored.
  virtual std::string fingerprint() const = 0;
};

/// The most that a fingerprint reads, evenly spread.
inline constexpr std::int64_t fingerprint_bytes = std::int64_t{256} << 20;

/// Images with a label each, a byte to a value.
class ImageDataset : public Dataset {
 public:
  /// [height, width, channels].
  virtual Shape image_shape() const = 0;

  virtual void read_image(std::int64_t index, std::span<std::byte> image) const = 0;
  virtual std::int32_t label(std::int64_t index) const = 0;

  /// Where the labels come from, for messages.
  virtual std::string label_source() const = 0;

  SampleLayout layout() const final { return {image_shape()}; }
  void read(std::int64_t index, std::span<std::byte> input, std::span<std::int32_t> labels) const final;

  /// Covers the shape and all labels too.
  std::string fingerprint() const final;
};

/// One more than the largest label. Throws InputError if a stray label, such as 255 for "unknown", would leave most
/// classes without a sample.
std::int64_t count_classes(const ImageDataset& dataset);

/// Throws InputError for the first label that is not below `classes`. `origin` says where that count is from.
void check_labels(const ImageDataset& dataset, std::int64_t classes, const std::string& origin);

}  // namespace ringfuse::data
