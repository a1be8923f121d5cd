#include <algorithm>
#include <cmath>

#include <fmt/format.h>

#include <ringfuse/core/data/datasets/image_shape.hpp>
#include <ringfuse/core/data/datasets/statistics.hpp>

namespace ringfuse::data {
namespace {

using Source = InputSpec::Source;
using Storage = Samples::Storage;

constexpr std::int64_t imagenet_side = 224;
constexpr image::Size one_pixel{1, 1};

/// Zero unless the samples are flat rows of a square length.
std::int64_t side_of_square(const Samples& samples) {
  const std::int64_t side = samples.are_features ? std::llround(std::sqrt(samples.shape[2])) : 0;
  return side > 1 && side * side == samples.shape[2] ? side : 0;
}

/// Detects rows like MNIST's without a header: the columns have no distinct names, and most use the range of a byte.
bool look_like_pixels(OpenContext& context, const Samples& samples) {
  if (const auto& columns = context.resolved_spec.columns; columns && !columns->features.empty()) {
    const std::string name_pattern = name_template(columns->features[0]);
    if (std::ranges::any_of(columns->features,
                            [&](const std::string& name) { return name_template(name) != name_pattern; }))
      return false;
  }
  return context.group.from_rank_0([&] {
    const ValueStats stats = measure_values(samples, 1024);
    if (!stats.are_bytes) return stats.are_scaled_bytes;
    return 2 * std::ranges::count_if(stats.channels, [](const ChannelStats& each) { return each.max >= 16; }) >
           samples.shape[2];
  });
}

bool are_square_images(OpenContext& context, const Samples& first, const ImageOptions& requested,
                       const ModelInput& model) {
  const std::int64_t side = side_of_square(first);
  const InputSpec& weights_spec = context.weights_spec;
  if (side == 0 || !context.options.sample_shape.empty()) return false;
  if (weights_spec.size)
    return weights_spec.size == image::Size{side, side} ||
           (weights_spec.size != one_pixel && (first.are_pixels || weights_spec.source != Source::current));
  const bool is_treated_so = !model.takes_features || requested.size || requested.channels ||
                             requested.augmentation != Augmentation() ||
                             (requested.normalization && requested.normalization->mean.size() == 3);
  return first.are_pixels || (side >= 8 && (is_treated_so || look_like_pixels(context, first)));
}

void unflatten(OpenContext& context, StoredSplits& stored, const ImageOptions& requested, const ModelInput& model) {
  if (stored.first().are_features && !are_square_images(context, stored.first(), requested, model)) return;
  for (std::optional<Samples>* split : {&stored.training, &stored.held_out}) {
    const std::int64_t side = *split ? side_of_square(**split) : 0;
    if (side == 0) continue;
    (*split)->shape = {side, side, 1};
    (*split)->are_features = false;
    context.resolved_spec.sample_shape = {side, side};
  }
}

void require_model_accepts(const OpenContext& context, const Samples& first, const ModelInput& model) {
  const InputSpec& weights_spec = context.weights_spec;
  if (first.are_features && !model.takes_features) {
    throw InputError(fmt::format("{} has {}, but {} needs images. Use mlp, or pass --sample-shape if they are images",
                                 context.options.path, first.describe_shape(), model.name));
  }
  if (!weights_spec.size) return;
  const bool fits =
      first.are_features
          ? weights_spec.size == one_pixel && (weights_spec.channels == 0 || weights_spec.channels == first.shape[2])
          : weights_spec.size != one_pixel || first.shape == Shape{1, 1, weights_spec.channels};
  if (fits) return;
  throw InputError(fmt::format("{} has {}, but {} takes {}. Use data of that kind{}", context.options.path,
                               first.describe_shape(), weights_spec.origin,
                               weights_spec.size != one_pixel
                                   ? fmt::format("images of {}x{}", weights_spec.size->height, weights_spec.size->width)
                               : weights_spec.channels > 0 ? fmt::format("rows of {} features", weights_spec.channels)
                                                           : "rows of features",
                               first.are_features && weights_spec.size != one_pixel ? ", or pass --sample-shape" : ""));
}

void check_shape(const Samples& samples, const ImageOptions& requested, const ImageTransform& transform) {
  if (samples.are_features && (requested.size || requested.channels || requested.augmentation != Augmentation())) {
    throw InputError(
        fmt::format("{} is among {}, which cannot be resized or augmented. If they are images, pass "
                    "--sample-shape",
                    samples.location(0), samples.describe_shape()));
  }
  const std::int64_t stored = samples.storage == Storage::image_files ? 3 : samples.shape[2];
  const bool loses_a_channel = stored > 4 || (stored % 2 == 0 && !requested.channels);
  if (transform.channels != stored && (loses_a_channel || (transform.channels != 1 && transform.channels != 3))) {
    throw InputError(fmt::format(
        "{} is among {}, but the model takes {} channels. Use data of one kind, and check --channels and --axes",
        samples.location(0), samples.describe_shape(), transform.channels));
  }
  if (transform.size.height * transform.size.width * transform.channels > max_sample_values) {
    throw InputError(fmt::format("images of {}x{}x{} have more than {} values. Pass a smaller --image-size",
                                 transform.channels, transform.size.height, transform.size.width, max_sample_values));
  }
}

/// Fits the weights' image processor to the chosen size. One without a size of its own crops as we do by default.
std::optional<ResizeSpec> choose_resize(const InputSpec& weights_spec, const ImageTransform& transform) {
  if (!weights_spec.resize) return std::nullopt;
  ResizeSpec resize = *weights_spec.resize;
  if (!weights_spec.size) {
    const std::int64_t side = transform.augmentation.resized_crop ? 256 : imagenet_side;
    resize.resized = {side, side};
  }
  resize =
      with_crop_size(resize, weights_spec.size.value_or(image::Size{imagenet_side, imagenet_side}), transform.size);
  if (resize.resized.height >= transform.size.height && resize.resized.width >= transform.size.width) return resize;
  throw InputError(fmt::format("{} has a damaged input_resize in its metadata. Copy it again", weights_spec.origin));
}

}  // namespace

ImageTransform choose_shape(OpenContext& context, StoredSplits& stored, const ImageOptions& requested,
                            const ModelInput& model) {
  unflatten(context, stored, requested, model);
  if (stored.training && stored.held_out) require_same_shape(*stored.training, *stored.held_out);
  const Samples& first = stored.first();
  require_model_accepts(context, first, model);

  const InputSpec& weights_spec = context.weights_spec;
  ImageTransform transform{.augmentation = requested.augmentation,
                           .alpha = requested.alpha.value_or(weights_spec.alpha),
                           .type = model.type};
  if (!context.options.is_for_training && weights_spec.resized_crop) transform.augmentation.resized_crop = true;
  const std::optional<Normalization>& normalization =
      requested.normalization ? requested.normalization : weights_spec.normalization;
  const bool wants_colour = normalization && normalization->mean.size() == 3;
  if (first.storage != Storage::image_files) {
    transform.size = {first.shape[0], first.shape[1]};
    transform.channels = first.shape[2] == 1 && wants_colour ? 3 : first.shape[2];
  } else {
    const ImageFileStats stats = context.group.from_rank_0([&] { return measure_image_files(first, transform.alpha); });
    transform.has_16_bits = stats.have_16_bits;
    transform.channels = stats.are_grey && !wants_colour ? 1 : 3;
    transform.rejects_colour = transform.channels == 1 && !requested.channels &&
                               (context.options.is_for_training || weights_spec.channels == 0) &&
                               weights_spec.source != Source::version_1;
    const std::int64_t pixels = stats.size.height * stats.size.width;
    const bool crops = transform.augmentation.resized_crop;
    const bool keeps_size =
        pixels > 0 && pixels <= (crops ? imagenet_side * imagenet_side
                                       : max_sample_values / requested.channels.value_or(transform.channels));
    transform.size = keeps_size ? stats.size : crops ? image::Size{imagenet_side, imagenet_side} : model.usual_size;
  }
  transform.size = requested.size.value_or(weights_spec.size.value_or(transform.size));
  transform.channels =
      requested.channels.value_or(weights_spec.channels > 0 ? weights_spec.channels : transform.channels);
  if (first.are_features && context.resolved_spec.columns)
    transform.feature_names = context.resolved_spec.columns->features;
  for (const std::optional<Samples>* split : {&stored.training, &stored.held_out}) {
    if (*split) check_shape(**split, requested, transform);
  }

  InputSpec& resolved_spec = context.resolved_spec;
  std::tie(resolved_spec.size, resolved_spec.channels, resolved_spec.alpha) =
      std::tie(transform.size, transform.channels, transform.alpha);
  resolved_spec.resized_crop = transform.augmentation.resized_crop;
  transform.resize = choose_resize(weights_spec, transform);
  if (transform.resize && requested.alpha) transform.resize->blends_on_white = false;
  if (transform.resize && transform.resize->blends_on_white) transform.alpha = image::Alpha::white;
  resolved_spec.resize = transform.resize;
  return transform;
}

}  // namespace ringfuse::data
