#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>

#include <ringfuse/core/shape.hpp>

namespace ringfuse::data {

/// Labelled images of one shape, a byte to a value. Safe to read from several threads.
class Dataset {
 public:
  virtual ~Dataset() = default;

  virtual std::int64_t size() const = 0;

  /// [height, width, channels].
  virtual Shape image_shape() const = 0;

  virtual void read_image(std::int64_t index, std::span<std::byte> image) const = 0;
  virtual std::int32_t label(std::int64_t index) const = 0;

  /// Where the labels come from, for messages.
  virtual std::string label_source() const = 0;
};

/// A fingerprint of the size, the shape, all labels and up to 256 MiB of images, evenly spread. It is the same however
/// the samples are stored.
std::string fingerprint(const Dataset& dataset);

/// One more than the largest label. Throws InputError if a stray label, such as 255 for "unknown", would leave most
/// classes without a sample.
std::int64_t count_classes(const Dataset& dataset);

/// Throws InputError for the first label that is not below `classes`. `origin` says where that count is from.
void check_labels(const Dataset& dataset, std::int64_t classes, const std::string& origin);

}  // namespace ringfuse::data
