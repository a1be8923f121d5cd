#pragma once

#include <ringfuse/core/image/decoder.hpp>

// What the decoders of each format share.

namespace ringfuse::image {

std::unique_ptr<Decoder> open_jpeg(std::string_view file);
std::unique_ptr<Decoder> open_png(std::string_view file, Alpha alpha);

/// Throws Undecodable if the image has too many pixels, or the file is too short for it. `min_bytes` is the image's
/// size at the format's best compression.
void check_size(Size size, double min_bytes, std::string_view file);

}  // namespace ringfuse::image
