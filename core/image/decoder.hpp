#pragma once

#include <cstdint>
#include <memory>
#include <string_view>
#include <vector>

#include <ringfuse/core/error.hpp>
#include <ringfuse/core/image/picture.hpp>

namespace ringfuse::image {

inline constexpr std::int64_t max_pixels = std::int64_t{1} << 27;

/// An image is corrupt or unsupported. The message follows the file's name, as in "is truncated".
class Undecodable : public InputError {
 public:
  using InputError::InputError;
};

/// One image file, whose header has been read and checked against its length. Throws Undecodable.
class Decoder {
 public:
  virtual ~Decoder() = default;

  virtual Size size() const = 0;

  /// Whether the file stores a single grey channel. A palette of greys does not count.
  virtual bool is_stored_grey() const = 0;

  virtual bool has_16_bits() const { return false; }

  /// The most by which `decode` can shrink the image: a power of two.
  virtual int largest_shrink() const { return 1; }

  /// Decodes at least the `wanted` pixels of the image, whose sides are divided by `shrink` and rounded up. `channels`
  /// is 1 or 3. A 16-bit image is rejected if 8 bits would lose its contrast. Call it once.
  virtual Picture<std::uint8_t> decode(Box wanted, int channels, int shrink, std::vector<std::uint8_t>& buffer) = 0;

  /// Decodes a whole 16-bit image. Call either this or `decode`.
  virtual Picture<std::uint16_t> decode_16_bits(int /*channels*/, std::vector<std::uint8_t>& /*buffer*/) {
    throw Undecodable("has 8 bits in a value, but the other images have 16");
  }
};

/// Detects JPEG or PNG by the content, which must outlive the decoder. The decoder applies the Exif orientation.
std::unique_ptr<Decoder> open_image(std::string_view file, Alpha alpha);

/// Whether a file's first bytes are those of a format that `open_image` reads.
bool is_jpeg_or_png(std::string_view start);

}  // namespace ringfuse::image
