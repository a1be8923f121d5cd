#include <array>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <ringfuse/core/error.hpp>
#include <ringfuse/core/io/text.hpp>
#include <ringfuse/models/families/checks.hpp>
#include <ringfuse/models/vit.hpp>

// Our ViT has the names in the files of ViTForImageClassification. transformers 5 uses others in memory.

namespace ringfuse::models {
namespace {

constexpr const char* vit_filters = "vit.embeddings.patch_embeddings.projection.weight";
constexpr double vit_default_eps = 1e-12;

/// Parts of a name in a file, and in memory. No part is in a name that an earlier one has been replaced in.
constexpr std::array<std::array<std::string_view, 2>, 7> vit_renamings{
    {{"vit.encoder.layer.", "vit.layers."},
     {".attention.attention.query.", ".attention.q_proj."},
     {".attention.attention.key.", ".attention.k_proj."},
     {".attention.attention.value.", ".attention.v_proj."},
     {".attention.output.dense.", ".attention.o_proj."},
     {".intermediate.dense.", ".mlp.fc1."},
     {".output.dense.", ".mlp.fc2."}}};

std::string renamed_in_vit(std::string name, bool to_memory) {
  for (const auto& [in_file, in_memory] : vit_renamings) {
    const std::string_view old = to_memory ? in_file : in_memory;
    if (const std::size_t at = name.find(old); at != std::string::npos)
      name.replace(at, old.size(), to_memory ? in_memory : in_file);
  }
  return name;
}

/// A ViTModel may have a pooler and a mask token, which ViTForImageClassification leaves out too.
std::string our_vit_name(const std::string& theirs) {
  if (theirs.starts_with("classifier.")) return theirs;
  const std::string name = theirs.starts_with("vit.") ? theirs : "vit." + theirs;
  if (name.starts_with("vit.pooler.") || name == "vit.embeddings.mask_token") return {};
  return renamed_in_vit(name, /*to_memory=*/false);
}

std::string vit_name_in_memory(const std::string& ours) { return renamed_in_vit(ours, /*to_memory=*/true); }

/// A height and a width, which the config may give as one number.
std::vector<std::int64_t> sides_setting(const ConfigFile& config, const char* key, std::int64_t absent) {
  const std::vector<std::int64_t> sides = config.integers(key, {absent}, 1, 1 << 16);
  if (sides.size() > 2) config.refuse(key, "which is not a size. Correct it");
  return {sides.front(), sides.back()};
}

PatchGrid grid_of(const ImageSize& image, std::int64_t patch_size) {
  return {image.height / patch_size, image.width / patch_size};
}

ModelSize vit_size_in(const ConfigFile& config) {
  const std::vector<std::int64_t> patch = sides_setting(config, "patch_size", 16);
  if (patch[0] != patch[1]) config.refuse("patch_size", "but ringfuse supports only square patches. Use such a model");
  ModelSize size{.depth = size_setting(config, "num_hidden_layers", 12),
                 .width = size_setting(config, "hidden_size", 768),
                 .heads = size_setting(config, "num_attention_heads", 12),
                 .mlp_width = size_setting(config, "intermediate_size", 3072),
                 .patch_size = patch[0]};
  require_multiple(config, "hidden_size", size.width, "num_attention_heads", size.heads);
  ConfigFile settings;
  settings.set_json("image_size", fmt::format("{}", sides_setting(config, "image_size", 224)));
  settings.set_json("layer_norm_eps", json_number(positive_setting(config, "layer_norm_eps", vit_default_eps)));
  settings.set_json("qkv_bias", is_on_by_default(config, "qkv_bias") ? "true" : "false");
  settings.set_json("hidden_act", config.has("hidden_act") ? config.json("hidden_act") : R"("gelu")");
  size.settings = settings.to_line();
  return size;
}

void check_vit_settings(const ConfigFile& config) {
  config.require("architectures", {R"(["ViTForImageClassification"])", R"(["ViTModel"])"});
  // The first two are exact, and the others the tanh approximation.
  config.require("hidden_act", {R"("gelu")", R"("gelu_python")", R"("gelu_new")", R"("gelu_pytorch_tanh")",
                                R"("gelu_fast")", R"("gelu_python_tanh")", R"("gelu_accurate")"});
  config.require("is_causal", {"false"});
  const ModelSize size = vit_size_in(config);
  config.require("head_dim", {std::to_string(size.width / size.heads)});
}

void check_vit_fits(const ConfigFile& config, const ShapeInFile& shape_of) {
  const ModelSize stated = vit_size_in(config);
  const Shape filters = shape_of(vit_filters);
  require_fit(config, "hidden_size", stated.width, side_of(filters, 0));
  require_fit(config, "num_channels", size_setting(config, "num_channels", 3), side_of(filters, 1));
  require_fit(config, "patch_size", stated.patch_size, side_of(filters, 2));
  require_count_fits(config, "image_size", grid_of(saved_image_size(stated).value(), stated.patch_size).patches(),
                     side_of(shape_of("vit.embeddings.position_embeddings"), 1) - 1, "patches");
  require_fit(config, "num_hidden_layers", stated.depth,
              count_layers(shape_of, "vit.encoder.layer.", ".layernorm_before.weight"));
  require_fit(config, "intermediate_size", stated.mlp_width,
              side_of(shape_of("vit.encoder.layer.0.intermediate.dense.weight"), 0));
  require_fit(config, "qkv_bias", is_on_by_default(config, "qkv_bias"),
              !shape_of("vit.encoder.layer.0.attention.attention.query.bias").empty());
  require_labels_fit(config, shape_of("classifier.weight"));
}

void describe_vit(ConfigFile& config, const Blueprint& plan, const ShapeInFile& /*shape_of*/) {
  const auto [height, width, channels] = plan.image;
  config.update(settings_of(plan.size));
  config.set_json("image_size", height == width ? std::to_string(height) : fmt::format("[{}, {}]", height, width));
  config.set_integers({{"num_hidden_layers", plan.size.depth},
                       {"hidden_size", plan.size.width},
                       {"num_attention_heads", plan.size.heads},
                       {"intermediate_size", plan.size.mlp_width},
                       {"patch_size", plan.size.patch_size},
                       {"num_channels", channels},
                       {"num_labels", plan.outputs()}});
}

}  // namespace

VitConfig::VitConfig(const Blueprint& plan)
    : depth(plan.size.depth),
      width(plan.size.width),
      heads(plan.size.heads),
      mlp_width(plan.size.mlp_width),
      patch_size(plan.size.patch_size),
      dropout(plan.dropout) {
  if (width % heads != 0)
    throw InputError(
        fmt::format("a width of {} is not divisible by {} heads. Change --width or --heads", width, heads));
  const ImageSize& image = plan.image;
  const std::optional<ImageSize> saved = saved_image_size(plan.size);
  // Weights that transformers made for such a size have never seen the last pixels, and must not see them now.
  const bool is_saved_size = saved && saved->height == image.height && saved->width == image.width;
  if (!is_saved_size && (image.height % patch_size != 0 || image.width % patch_size != 0)) {
    throw InputError(fmt::format(
        "patches of {0}x{0} do not tile images of {1}x{2}. Pass --image-size {3}x{4}{5}", patch_size, image.height,
        image.width, divide_up(image.height, patch_size) * patch_size, divide_up(image.width, patch_size) * patch_size,
        saved ? "" : ", or a --patch-size that divides both sides"));
  }
  grids = {grid_of(saved.value_or(image), patch_size), grid_of(image, patch_size)};
  check_parameter_count(plan, width * (depth * (4 * width + 2 * mlp_width) + grids.own.patches() +
                                       patch_size * patch_size * image.channels + plan.outputs()));

  const ConfigFile settings = settings_of(plan.size);
  eps = static_cast<float>(settings.number("layer_norm_eps", vit_default_eps));
  qkv_bias = settings.flag("qkv_bias", true);
  if (!io::is_among(settings.text("hidden_act"), {"", "gelu", "gelu_python"})) gelu = ops::gelu;
}

const Family& vit_family() {
  static const Family family{.model_type = "vit",
                             .architecture = "ViTForImageClassification",
                             .base_prefix = "vit.",
                             .needs_config = true,
                             .check_settings = check_vit_settings,
                             .check_fits = check_vit_fits,
                             .size_in = vit_size_in,
                             .describe = describe_vit,
                             .dropout_keys = {"attention_probs_dropout_prob", "hidden_dropout_prob"},
                             .telling_name = "embeddings.cls_token",
                             .our_name = our_vit_name,
                             .other_name = vit_name_in_memory,
                             .image_processor = "ViT",
                             .first_filters = vit_filters};
  return family;
}

}  // namespace ringfuse::models
