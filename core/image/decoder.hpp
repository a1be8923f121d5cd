#pragma once

#include <cstdint>
#include <memory>
#include <string_view>
#include <vector>

#include <ringfuse/core/error.hpp>
#include <ringfuse/core/image/picture.hpp>

namespace ringfuse::image {

inline constexpr std::int64_t max_pixels = std::int64_t{1} << 27;

/// The message goes on from the file's name, as in "is truncated".
class Undecodable : public InputError {
 public:
  using InputError::InputError;
};

/// One image file, whose header has been read and checked against its length. Throws Undecodable.
class Decoder {
 public:
  virtual ~Decoder() = default;

  virtual Size size() const = 0;

  /// Whether its format has no room for colours, palettes aside.
  virtual bool is_stored_grey() const = 0;

  /// The most by which `decode` can shrink the image: a power of two.
  virtual int largest_shrink() const { return 1; }

  /// Gives at least the `wanted` pixels of the image, whose sides are divided by `shrink` and rounded up. There are 1
  /// or 3 channels: alpha is dropped. Call it once.
  virtual Picture<std::uint8_t> decode(Box wanted, int channels, int shrink, std::vector<std::uint8_t>& room) = 0;
};

/// Tells JPEG from PNG by the content, which must outlive the decoder. The image is turned upright as its Exif says.
std::unique_ptr<Decoder> open_image(std::string_view file);

}  // namespace ringfuse::image
