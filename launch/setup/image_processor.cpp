#include <algorithm>
#include <array>
#include <cmath>

#include <fmt/format.h>

#include <ringfuse/core/io/text.hpp>
#include <ringfuse/launch/setup/image_processor.hpp>

namespace ringfuse::launch {
namespace {

using image::Filter;
using models::ConfigFile;

constexpr std::int64_t max_processor_side = 1 << 16;
constexpr std::int64_t pillow_bilinear = 2;
constexpr std::int64_t pillow_bicubic = 3;
constexpr const char* processor_advice = "Or move the file away, and pass --image-size, --mean and --std";

/// A processor's class, with the values of the settings that a file leaves out.
struct ProcessorClass {
  std::string_view name;
  std::int64_t resample;
  std::int64_t size;
  bool size_is_square;     ///< Otherwise it is that of the shortest edge.
  std::int64_t crop_size;  ///< 0 if it has no centre crop.
  bool is_like_clip;       ///< It has CLIP's mean and deviation, and converts images to RGB.
};

constexpr std::array processor_classes{ProcessorClass{"ConvNext", pillow_bicubic, 384, false, 0, false},
                                       ProcessorClass{"ViT", pillow_bilinear, 224, true, 0, false},
                                       ProcessorClass{"DeiT", pillow_bicubic, 256, true, 224, false},
                                       ProcessorClass{"CLIP", pillow_bicubic, 224, false, 224, true},
                                       ProcessorClass{"Bit", pillow_bicubic, 224, false, 224, true}};

const ProcessorClass& processor_class_of(const ConfigFile& settings, std::string_view usual_class) {
  const char* key = settings.has("image_processor_type") ? "image_processor_type" : "feature_extractor_type";
  if (!settings.has(key)) return *std::ranges::find(processor_classes, usual_class, &ProcessorClass::name);
  const std::string type = settings.text(key);
  for (const ProcessorClass& each : processor_classes) {
    if (type.starts_with(each.name) &&
        io::is_among(type.substr(each.name.size()),
                     {"ImageProcessor", "ImageProcessorFast", "ImageProcessorPil", "FeatureExtractor"}))
      return each;
  }
  settings.refuse(
      key, fmt::format(
               "but ringfuse supports only the processors of ConvNext, ViT, DeiT, CLIP and Bit. Use one of those. {}",
               processor_advice));
}

void refuse_unknown_settings(const ConfigFile& settings) {
  for (const std::string& key : settings.keys()) {
    const bool is_read =
        io::is_among(key, {"image_processor_type", "feature_extractor_type", "do_resize", "size", "default_to_square",
                           "resample", "crop_pct", "do_center_crop", "crop_size", "do_rescale", "rescale_factor",
                           "do_normalize", "image_mean", "image_std", "do_convert_rgb"});
    // Without a pad_size, do_pad pads to the batch's largest image, and ours all have one size.
    const bool has_no_effect = io::is_among(
        key, {"processor_class", "_processor_class", "_valid_processor_keys", "transformers_version", "data_format",
              "input_data_format", "device", "return_tensors", "disable_grouping", "do_pad"});
    const bool is_off = !settings.has(key) || (key == "use_square_size" && !settings.flag(key, false));
    if (!is_read && !has_no_effect && !is_off)
      settings.refuse(
          key, fmt::format("which ringfuse does not support. Remove it if it has no effect. {}", processor_advice));
  }
}

struct ProcessorSize {
  image::Size sides;
  bool is_shortest_edge = false;
};

/// Older files give a number or a pair, and newer ones an object.
ProcessorSize processor_size(const ConfigFile& settings, const char* key, std::int64_t usual, bool is_square) {
  if (!settings.json(key).starts_with('{')) {
    const std::vector<std::int64_t> sides = settings.integers(key, {usual}, 1, max_processor_side);
    if (sides.size() > 2 || sides[0] == 0) settings.refuse(key, "which is not a size. Correct it");
    return {{sides.front(), sides.back()}, sides.size() == 1 && !is_square};
  }
  const ConfigFile size = settings.object(key);
  std::vector<std::string> given = size.keys();
  std::erase_if(given, [&](const std::string& name) { return !size.has(name); });
  const auto side = [&](const char* name) { return size.integer(name, 0, 1, max_processor_side); };
  if (given == std::vector<std::string>{"shortest_edge"}) return {{side("shortest_edge"), side("shortest_edge")}, true};
  if (given == std::vector<std::string>{"height", "width"}) return {{side("height"), side("width")}};
  settings.refuse(key, fmt::format("but ringfuse supports only a shortest_edge, or a height and a width. Use those. {}",
                                   processor_advice));
}

void apply_processor_geometry(const ConfigFile& settings, const ProcessorClass& type, data::InputSpec& spec) {
  data::ResizeSpec& resize = spec.resize.value();
  const bool crops = settings.flag("do_center_crop", type.crop_size > 0);
  if (!settings.flag("do_resize", true)) {
    if (crops)
      settings.refuse("do_resize",
                      fmt::format("but ringfuse crops only after resizing. Set it to true. {}", processor_advice));
    return;
  }
  settings.require("resample", {"2", "3"});
  resize.filter =
      settings.integer("resample", type.resample, 0, 5) == pillow_bicubic ? Filter::bicubic : Filter::bilinear;
  const ProcessorSize size =
      processor_size(settings, "size", type.size, settings.flag("default_to_square", type.size_is_square));
  const ProcessorSize crop =
      crops ? processor_size(settings, "crop_size", type.crop_size, true) : ProcessorSize{size.sides};
  spec.size = crop.sides;
  resize.resized = size.sides;
  resize.keeps_aspect = size.is_shortest_edge;
  if (crop.is_shortest_edge || crop.sides.height > size.sides.height || crop.sides.width > size.sides.width)
    settings.refuse("crop_size", "which is not a height and a width within its size. ringfuse does not pad: lower it");
  if (type.name != "ConvNext") {
    if (size.is_shortest_edge && !crops)
      settings.refuse("do_center_crop", "so its images would differ in size. Set it to true");
    return;
  }
  if (!size.is_shortest_edge) settings.refuse("size", "but ConvNext's processor needs a shortest_edge. Correct it");
  if (crop.sides != size.sides)
    settings.refuse("crop_size", "but ringfuse does not crop again after ConvNext's crop_pct. Remove do_center_crop");
  resize.crop_pct = settings.number("crop_pct", 0.875);
  if (resize.crop_pct < 0.01 || resize.crop_pct > 1)
    settings.refuse("crop_pct", "but ringfuse supports only 0.01 to 1. Correct it");
  resize = data::with_crop_size(resize, size.sides, size.sides);
}

void apply_processor_scale(const ConfigFile& settings, const ProcessorClass& type, data::InputSpec& spec) {
  data::Normalization found{{0}, {1}};
  const bool normalizes = settings.flag("do_normalize", true);
  if (normalizes) {
    const data::Normalization usual = type.is_like_clip ? data::Normalization{{0.48145466, 0.4578275, 0.40821073},
                                                                              {0.26862954, 0.26130258, 0.27577711}}
                                                        : data::Normalization{{0.5}, {0.5}};
    found = {settings.numbers("image_mean", usual.mean), settings.numbers("image_std", usual.deviation)};
  }
  // We divide bytes by 255, so any other factor goes into the mean and the deviation.
  double factor = 255 * (settings.flag("do_rescale", true) ? settings.number("rescale_factor", 1.0 / 255) : 1);
  if (factor < 1e-9 || factor > 1e9) settings.refuse("rescale_factor", "which is not a usable factor. Correct it");
  if (std::abs(factor - 1) < 1e-6) factor = 1;
  if (factor != 1) spec.values = data::DataOptions::Values::bytes;
  for (const auto& [key, values] : {std::pair{"image_mean", &found.mean}, std::pair{"image_std", &found.deviation}}) {
    if (values->size() == 1) values->resize(spec.channels, double{values->front()});
    if (std::ssize(*values) != spec.channels)
      settings.refuse(key, fmt::format("but the model's num_channels is {}. Give one value for each", spec.channels));
    for (double& value : *values) {
      if (std::abs(value) > 1e9 || (values == &found.deviation && value < 1e-9))
        settings.refuse(key, "which is out of range. Correct it");
      value /= factor;
    }
  }
  spec.normalization = normalizes || factor != 1 ? found : data::Normalization();
}

std::string height_and_width(image::Size size) {
  return fmt::format(R"({{"height": {}, "width": {}}})", size.height, size.width);
}

}  // namespace

std::optional<ConfigFile> find_image_processor(const std::filesystem::path& folder) {
  const std::optional<ConfigFile> whole = ConfigFile::read(folder / "processor_config.json");
  if (whole && whole->has("image_processor")) return whole->object("image_processor");
  return ConfigFile::read(folder / image_processor_name);
}

void apply_image_processor(const ConfigFile& settings, std::string_view usual_class, data::InputSpec& spec) {
  const ProcessorClass& type = processor_class_of(settings, usual_class);
  refuse_unknown_settings(settings);
  spec.resize = {.blends_on_white = settings.flag("do_convert_rgb", type.is_like_clip)};
  // Any other processor is given what Pillow's convert("RGB") makes, as in transformers' pipeline.
  spec.alpha = spec.resize->blends_on_white ? image::Alpha::blend : image::Alpha::drop;
  apply_processor_geometry(settings, type, spec);
  apply_processor_scale(settings, type, spec);
}

std::string image_processor_for(const data::InputSpec& spec, std::string_view usual_class) {
  const image::Size size = spec.size.value();
  const data::ResizeSpec resize =
      spec.resize.value_or(data::ResizeSpec{.resized = size, .keeps_aspect = size.height == size.width});
  ConfigFile settings;
  const auto set = [&](const char* key, const auto& value) { settings.set_json(key, fmt::to_string(value)); };
  const auto shortest_edge = [](std::int64_t length) { return fmt::format(R"({{"shortest_edge": {}}})", length); };
  set("do_resize", true);
  set("resample", resize.filter == Filter::bicubic ? pillow_bicubic : pillow_bilinear);
  if (resize.crop_pct > 0) {
    set("image_processor_type", R"("ConvNextImageProcessor")");
    set("size", shortest_edge(size.height));
    set("crop_pct", models::json_number(resize.crop_pct));
  } else if (usual_class == "ViT" && !resize.keeps_aspect && resize.resized == size) {
    set("image_processor_type", R"("ViTImageProcessor")");
    set("size", height_and_width(size));
  } else {
    set("image_processor_type", R"("BitImageProcessor")");
    set("size", resize.keeps_aspect ? shortest_edge(resize.resized.height) : height_and_width(resize.resized));
    set("do_center_crop", true);
    set("crop_size", height_and_width(size));
  }
  set("do_convert_rgb", spec.channels == 3 && spec.alpha != image::Alpha::drop);
  const bool rescales = spec.values != data::DataOptions::Values::plain;
  set("do_rescale", rescales);
  if (rescales) set("rescale_factor", spec.has_16_bits ? 1.0 / 65535 : 1.0 / 255);
  const data::Normalization normalization = spec.normalization.value_or(data::Normalization());
  set("do_normalize", !normalization.mean.empty());
  if (!normalization.mean.empty()) {
    set("image_mean", models::json_numbers(normalization.mean));
    set("image_std", models::json_numbers(normalization.deviation));
  }
  return settings.to_text();
}

}  // namespace ringfuse::launch
