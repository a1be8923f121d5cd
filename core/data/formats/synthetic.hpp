#pragma once

#include <cstdint>

#include <ringfuse/core/data/formats/samples.hpp>
#include <ringfuse/core/random.hpp>

namespace ringfuse::data {

/// Random images with random labels, for measuring speed without files. The shape is [height, width, channels].
Samples make_synthetic(std::int64_t size, const Shape& shape, std::int64_t classes, Random random);

}  // namespace ringfuse::data
