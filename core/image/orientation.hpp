#pragma once

#include <ringfuse/core/image/decoder.hpp>

// Cameras store a picture as their sensor saw it, and note in its Exif data how to turn it.

namespace ringfuse::image {

/// Returns the Exif orientation, from 1 (upright) to 8. `exif` starts at its TIFF header. Damaged data means upright.
int orientation_in(std::string_view exif);

/// Wraps a decoder so that it returns the image upright.
std::unique_ptr<Decoder> upright(std::unique_ptr<Decoder> stored, int orientation);

}  // namespace ringfuse::image
