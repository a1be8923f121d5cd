#include <algorithm>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <ringfuse/launch/setup/image_processor.hpp>
#include <ringfuse/launch/setup/pretrained.hpp>
#include <ringfuse/models/families/family.hpp>

namespace ringfuse::launch {
namespace {

std::string describe_resizing(const data::ResizeSpec& resize, image::Size size) {
  const std::string resized = resize.keeps_aspect ? fmt::format("a shortest edge of {}", resize.resized.height)
                                                  : fmt::format("{}x{}", resize.resized.height, resize.resized.width);
  const bool crops = resize.keeps_aspect || resize.resized != size;
  return fmt::format("images are resized to {} ({}){}", resized,
                     resize.filter == image::Filter::bicubic ? "bicubic" : "bilinear",
                     crops ? fmt::format(", then cropped to their central {}x{}", size.height, size.width) : "");
}

/// Empty if the config has no dropout.
std::string describe_unused_dropout(const models::Family& family, const models::ConfigFile& config) {
  std::vector<std::string> rates;
  double largest = 0;
  for (const char* key : family.dropout_keys) {
    const double rate = config.number(key, family.default_dropout);
    if (rate > 0) rates.push_back(fmt::format("{} {}", key, rate));
    largest = std::max(largest, rate);
  }
  if (rates.empty()) return {};
  return fmt::format("the dropout of config.json ({}) is not applied; pass --dropout {} to train with it",
                     fmt::join(rates, ", "), largest);
}

}  // namespace

void add_pretrained_spec(const models::WeightFile& weights, const ModelConfig& model, const DataConfig& data,
                         data::InputSpec& spec) {
  if (!weights.has_transformers_names() || model.kind->reads_tokens() ||
      spec.source != data::InputSpec::Source::foreign)
    return;
  if (const auto& config = weights.config(); config && !model.new_classifier) {
    if (config->has("problem_type") && config->text("problem_type") != "single_label_classification") {
      config->refuse("problem_type", R"(but ringfuse reads only "single_label_classification" from transformers. )"
                                     "To train its other layers on your data, pass --new-classifier");
    }
    if (weights.classes() == 1) {
      config->refuse("id2label",
                     "a single output, which ringfuse does not take for a class. To train its other layers on your "
                     "data, pass --new-classifier");
    }
    spec.class_names = models::class_names_in(*config);
  }
  // transformers refuses any other channel count, so grey images are repeated rather than the filters summed.
  const Shape stem = weights.shapes()(model.kind->family->first_filters);
  spec.channels = stem.size() == 4 ? stem[1] : 3;
  spec.resize.emplace();
  const std::optional<models::ConfigFile> processor = find_image_processor(weights.folder());
  spec.alpha = image::Alpha::drop;  // As transformers' pipelines do.
  if (processor) apply_image_processor(*processor, model.kind->family->image_processor, spec);
  if (const auto saved = models::saved_image_size(weights.size()); saved && !spec.size) {
    spec.size = spec.resize->resized = {saved->height, saved->width};
    spec.resize->keeps_aspect = false;
  }
  if (!processor) return;
  if (data.images.normalization || data.images.measures_normalization) {
    spec.normalization.reset();
  } else if (data.files.values == data::DataOptions::Values::automatic) {
    spec.largest = 1;  // So that an array of floats up to 255 is refused.
  }
}

std::vector<std::string> pretrained_notes(const models::WeightFile& weights, const ModelConfig& model, bool trains,
                                          const data::InputSpec& trained, const data::InputSpec& used) {
  std::vector<std::string> notes;
  if (trains && model.dropout == 0 && weights.config()) {
    if (std::string dropout = describe_unused_dropout(*model.kind->family, *weights.config()); !dropout.empty())
      notes.push_back(std::move(dropout));
  }
  const std::optional<models::ImageSize> saved = models::saved_image_size(weights.size());
  if (saved && used.size && *used.size != image::Size{saved->height, saved->width}) {
    notes.push_back(fmt::format("the position embeddings are interpolated from images of {}x{} to {}x{}", saved->height,
                                saved->width, used.size->height, used.size->width));
  }
  if (!used.resize || !used.size) return notes;
  notes.push_back((trains && used.resized_crop ? "for validation, " : "") +
                  describe_resizing(*used.resize, *used.size));
  if (trained.source == data::InputSpec::Source::foreign && !find_image_processor(weights.folder())) {
    notes.push_back(
        fmt::format("{} has no {}, so {}", model.init, image_processor_name,
                    saved ? "the normalisation is not the model's own; pass --mean and --std to set it"
                          : "the image size and the normalisation are not the model's own; pass --image-size and "
                            "--normalize to set them"));
  }
  if (trains && used.alpha == image::Alpha::blend && !used.resize->blends_on_white)
    notes.emplace_back(
        "transformers cannot blend as --alpha blend does, so it may classify transparent images otherwise");
  if (trains && !trained.class_names.empty() && used.class_names.empty())
    notes.emplace_back(
        "the labels are numbers, so the class names of --init are not kept; pass --class-names to name them");
  if (trains && used.targets.count() > 0)
    notes.emplace_back(
        "in transformers the outputs will be standardised: multiply them by config.json's target_std, and add its "
        "target_mean");
  return notes;
}

}  // namespace ringfuse::launch
