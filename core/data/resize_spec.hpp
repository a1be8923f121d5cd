#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace ringfuse::data {

/// How an image processor of transformers brings an image to the model's size.
struct ResizeSpec {
  double crop_fraction = 1;

  bool operator==(const ResizeSpec&) const = default;
};

/// As weights store it, and as messages show it.
inline std::string to_text(const ResizeSpec& /*spec*/) { return {}; }
inline std::optional<ResizeSpec> parse_resize(std::string_view /*text*/) { return std::nullopt; }

}  // namespace ringfuse::data
