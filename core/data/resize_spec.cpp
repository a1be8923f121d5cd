#include <algorithm>
#include <cmath>

#include <fmt/format.h>

#include <ringfuse/core/data/resize_spec.hpp>
#include <ringfuse/core/io/text.hpp>

namespace ringfuse::data {

ResizeSpec with_crop_size(ResizeSpec spec, image::Size from, image::Size to) {
  if (spec.crop_pct > 0 && to.height == to.width) {
    spec.keeps_aspect = to.height < convnext_stretches_from;
    const auto side =
        static_cast<std::int64_t>(static_cast<double>(to.height) / (spec.keeps_aspect ? spec.crop_pct : 1));
    spec.resized = {side, side};
    return spec;
  }
  if (from == to) return spec;
  spec.resized = {spec.resized.height * to.height / from.height, spec.resized.width * to.width / from.width};
  // A shortest edge that covered a crop of another shape would cut much of the image away.
  spec.keeps_aspect = spec.keeps_aspect && spec.resized.height == spec.resized.width;
  spec.crop_pct = 0;
  return spec;
}

std::string to_text(const ResizeSpec& spec) {
  std::string text = spec.filter == image::Filter::bicubic ? "bicubic" : "bilinear";
  text += spec.keeps_aspect ? fmt::format(" shortest_edge={}", spec.resized.height)
                            : fmt::format(" size={}x{}", spec.resized.height, spec.resized.width);
  if (spec.crop_pct > 0) text += fmt::format(" crop_pct={}", spec.crop_pct);
  return spec.blends_on_white ? text + " background=white" : text;
}

std::optional<ResizeSpec> parse_resize(std::string_view text) {
  const auto side = [](const std::string& digits) {
    return std::llround(std::clamp<double>(io::to_number(digits).value_or(0), 1, 1 << 28));
  };
  ResizeSpec spec;
  for (const std::string& word : io::split(text, ' ')) {
    const std::vector<std::string> values = io::split(word.substr(word.find('=') + 1), 'x');
    if (word == "bicubic") spec.filter = image::Filter::bicubic;
    if (word == "background=white") spec.blends_on_white = true;
    if (word.starts_with("crop_pct=")) spec.crop_pct = std::clamp(io::to_number(values[0]).value_or(0), 0.01, 1.0);
    if (word.starts_with("size=")) spec.keeps_aspect = false;
    if (word.starts_with("size=") || word.starts_with("shortest_edge="))
      spec.resized = {side(values.front()), side(values.back())};
  }
  // Whatever was passed over or clamped shows as a difference.
  return spec.resized.height > 0 && to_text(spec) == text ? std::optional(spec) : std::nullopt;
}

}  // namespace ringfuse::data
