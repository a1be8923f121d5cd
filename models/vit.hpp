#pragma once

#include <cstdint>

#include <ringfuse/models/blueprint.hpp>
#include <ringfuse/models/patch_grid.hpp>

namespace ringfuse::models {

struct VitConfig {
  /// Throws InputError for a blueprint that cannot be built.
  explicit VitConfig(const Blueprint& plan);

  std::int64_t depth = 0;
  std::int64_t width = 0;
  std::int64_t heads = 0;
  std::int64_t mlp_width = 0;
  std::int64_t patch_size = 0;
  float dropout = 0;
  float eps = 0;
  bool qkv_bias = true;
  Variable (*gelu)(const Variable&) = ops::gelu_erf;
  PatchGrids grids;
};

}  // namespace ringfuse::models
