#include <fmt/format.h>
#include <fmt/ranges.h>

#include <ringfuse/core/io/file_range.hpp>
#include <ringfuse/models/families/checks.hpp>
#include <ringfuse/models/resnet.hpp>
#include <ringfuse/models/transformers_names.hpp>

namespace ringfuse::models {
namespace {

ResNetLayout resnet_layout_in_config(const ConfigFile& config) {
  ResNetLayout layout{config.text("layer_type") != "basic", size_setting(config, "embedding_size", 64),
                      config.integers("depths", {3, 4, 6, 3}, 1, 1000),
                      config.integers("hidden_sizes", {256, 512, 1024, 2048}, 1, max_config_size)};
  if (layout.blocks.size() != layout.channels.size()) {
    io::reject(config.name(), fmt::format("has {} depths but {} hidden_sizes. Give each stage one of both",
                                          layout.blocks.size(), layout.channels.size()));
  }
  return layout;
}

std::string layer_type_of(const ResNetLayout& layout) { return layout.has_bottlenecks ? "bottleneck" : "basic"; }

void check_resnet_settings(const ConfigFile& config) {
  config.require("architectures",
                 {R"(["ResNetForImageClassification"])", R"(["ResNetModel"])", R"(["ResNetBackbone"])"});
  config.require("layer_type", {R"("bottleneck")", R"("basic")"});
  config.require("hidden_act", {R"("relu")"});
  config.require("downsample_in_first_stage", {"false"});
  if (resnet_layout_in_config(config).has_bottlenecks) config.require("downsample_in_bottleneck", {"false"});
}

void check_resnet_fits(const ConfigFile& config, const ShapeInFile& shape_of) {
  const ResNetLayout stated = resnet_layout_in_config(config);
  const ResNetLayout found = resnet_layout_in(shape_of);
  require_fit(config, "layer_type", layer_type_of(stated), layer_type_of(found));
  require_fit(config, "embedding_size", stated.stem_channels, found.stem_channels);
  require_fit(config, "depths", stated.blocks, found.blocks);
  require_fit(config, "hidden_sizes", stated.channels, found.channels);
  require_fit(config, "num_channels", size_setting(config, "num_channels", 3), side_of(shape_of("conv1.weight"), 1));
  require_labels_fit(config, shape_of("fc.weight"));
}

std::string_view resnet_name_in(const ConfigFile& config) { return resnet_name_for(resnet_layout_in_config(config)); }

void describe_resnet(ConfigFile& config, const Blueprint& plan, const ShapeInFile& shape_of) {
  const ResNetLayout layout = resnet_layout_in(shape_of);
  config.set_json("layer_type", json_string(layer_type_of(layout)));
  config.set_json("depths", fmt::format("{}", layout.blocks));
  config.set_json("hidden_sizes", fmt::format("{}", layout.channels));
  config.set_integers({{"embedding_size", layout.stem_channels}, {"num_channels", plan.image.channels}});
}

}  // namespace

const Family& resnet_family() {
  static const Family family{.model_type = "resnet",
                             .architecture = "ResNetForImageClassification",
                             .base_prefix = "resnet.",
                             .check_settings = check_resnet_settings,
                             .check_fits = check_resnet_fits,
                             .model_name = resnet_name_in,
                             .describe = describe_resnet,
                             .telling_name = "embedder.embedder.convolution.weight",
                             .our_name = from_transformers_resnet_name,
                             .saved_name = to_transformers_resnet_name,
                             .image_processor = "ConvNext",
                             .first_filters = "conv1.weight"};
  return family;
}

}  // namespace ringfuse::models
