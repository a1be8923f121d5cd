#pragma once

#include <cstdint>
#include <memory>

#include <ringfuse/core/data/dataset.hpp>
#include <ringfuse/core/random.hpp>

namespace ringfuse::data {

/// Random images with random labels, for measuring speed without files.
std::unique_ptr<ImageDataset> make_synthetic(std::int64_t size, Shape image_shape, std::int64_t classes, Random random);

}  // namespace ringfuse::data
