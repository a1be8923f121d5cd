#pragma once

#include <ringfuse/core/image/decoder.hpp>

// What the decoders of each format share.

namespace ringfuse::image {

std::unique_ptr<Decoder> open_jpeg(std::string_view file);
std::unique_ptr<Decoder> open_png(std::string_view file, Alpha alpha);

/// Throws unless an image of this size is within the limit and could be in the file. `least_bytes` is what it would
/// take at the format's best.
void check_size(Size size, double least_bytes, std::string_view file);

}  // namespace ringfuse::image
