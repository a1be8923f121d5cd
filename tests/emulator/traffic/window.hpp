#pragma once

#include "emulator/traffic/sizes.hpp"

namespace emulator::traffic {

std::int64_t window_bytes(const auto& images, std::int64_t for_input, std::int64_t for_output) {
  return images.batch * images.channels * (images.in_pixels() * for_input + images.out_pixels() * for_output);
}
std::int64_t bytes_of(const MaxPool& pool, const auto& /*extents*/) {
  return window_bytes(pool.images, sizes({pool.input}), sizes({pool.output, pool.choice}));
}
std::int64_t bytes_of(const MaxPoolGradient& pool, const auto& /*extents*/) {
  return window_bytes(pool.images, sizes({pool.input_gradient}), sizes({pool.output_gradient, pool.choice}));
}
std::int64_t bytes_of(const Resample& each, const auto& /*extents*/) {
  return each.is_gradient ? window_bytes(each.images, sizes({each.to}), sizes({each.from}))
                          : window_bytes(each.images, sizes({each.from}), sizes({each.to}));
}
inline std::int64_t bytes_of(const MeanPool& pool) {
  return pool.batch * pool.channels * (pool.pixels * sizes({pool.images}) + sizes({pool.means}));
}

}  // namespace emulator::traffic
