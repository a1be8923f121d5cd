#pragma once

#include <ringfuse/core/image/resample.hpp>

namespace ringfuse::image {

/// `resample` with the very bytes that Pillow gives: in fixed point, first along the rows, and clipped after each pass.
/// It is slower, but the order of the passes shows wherever the bicubic filter overshoots at an edge. (Pillow 13
/// swaps them for very tall images.)
void resample_exactly(const Picture<std::uint8_t>& source, const AxisMapping& rows, const AxisMapping& columns,
                      std::uint8_t* out);

}  // namespace ringfuse::image
