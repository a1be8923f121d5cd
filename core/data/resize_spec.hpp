#pragma once

#include <optional>
#include <string>
#include <string_view>

#include <ringfuse/core/image/picture.hpp>

namespace ringfuse::data {

/// How an image processor of transformers brings an image to the model's size: it resizes it, then crops its centre.
struct ResizeSpec {
  image::Filter filter = image::Filter::bilinear;

  /// The size before the crop. With `keeps_aspect`, both sides are the length that the shortest edge gets.
  image::Size resized{};
  bool keeps_aspect = true;

  double crop_pct = 0;           ///< ConvNext's, from which `resized` follows; 0 for other processors.
  bool blends_on_white = false;  ///< Transparent pixels become white.

  bool operator==(const ResizeSpec&) const = default;
};

/// From this size up, ConvNext's processor stretches the whole image instead of cropping it.
inline constexpr std::int64_t convnext_stretches_from = 384;

/// Adapts a spec that crops to `from` so that it crops to `to`, and keeps the same share of the image. A ConvNext spec
/// follows that processor's own rule if `to` is square.
ResizeSpec with_crop_size(ResizeSpec spec, image::Size from, image::Size to);

/// As weights store it: "bicubic shortest_edge=256 crop_pct=0.875", or "bilinear size=256x256".
std::string to_text(const ResizeSpec& spec);
std::optional<ResizeSpec> parse_resize(std::string_view text);

}  // namespace ringfuse::data
