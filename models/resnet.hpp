#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include <ringfuse/models/catalog.hpp>

namespace ringfuse::models {

/// The stages of a residual network.
struct ResNetLayout {
  bool has_bottlenecks = false;
  std::int64_t stem_channels = 0;
  std::vector<std::int64_t> blocks;    ///< The number of blocks in each stage.
  std::vector<std::int64_t> channels;  ///< The output channels of each stage.

  bool operator==(const ResNetLayout&) const = default;
};

/// Reads the layout from the shapes of tensors with torchvision's names.
ResNetLayout resnet_layout_in(const ShapeInFile& shape_of);

/// The built-in model with this layout and ImageNet's stem: "resnet50", say, or else "resnet".
std::string_view resnet_name_for(const ResNetLayout& layout);

}  // namespace ringfuse::models
