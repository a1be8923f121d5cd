#pragma once

#include "emulator/traffic/sizes.hpp"

namespace emulator::traffic {

inline std::int64_t pool_bytes(const ImageGeometry& images, Operand large, Operand small) {
  return images.batch * images.channels *
         (images.height * images.width * sizes({large}) +
          images.out_height() * images.out_width() * (sizes({small}) + 1));
}
std::int64_t bytes_of(const MaxPool& pool, const auto& /*out*/, std::int64_t /*count*/) {
  return pool_bytes(pool.images, pool.input, pool.output);
}
std::int64_t bytes_of(const MaxPoolGradient& pool, const auto& /*out*/, std::int64_t /*count*/) {
  return pool_bytes(pool.images, pool.input_gradient, pool.output_gradient);
}
inline std::int64_t bytes_of(const MeanPool& pool) {
  return pool.batch * pool.channels * (pool.pixels * sizes({pool.images}) + sizes({pool.means}));
}

}  // namespace emulator::traffic
