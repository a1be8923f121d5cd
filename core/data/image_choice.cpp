#include <algorithm>

#include <fmt/format.h>

#include <ringfuse/core/data/image_choice.hpp>
#include <ringfuse/core/data/survey.hpp>

namespace ringfuse::data {
namespace {

using Storage = Samples::Storage;
using Values = Request::Values;

constexpr std::int64_t imagenet_side = 224;

/// As when only the training images were divided by 255.
void require_one_scale(Crew& crew, const Samples& training, float largest, const Samples& held_out) {
  const ValueSurvey survey = held_out.storage == Storage::floats
                                 ? crew.from_first([&] { return survey_values(held_out); })
                                 : ValueSurvey{true, 255};
  if (!survey.are_bytes || survey.largest < 16 * largest) return;
  throw InputError(
      fmt::format("{} is among bytes from 0 to 255, but {} among values that reach only {:g}. Scale both "
                  "parts alike, or pass --values plain if this is meant",
                  held_out.place(0), training.place(0), largest));
}

/// Returns the divisor.
float choose_scale(Crew& crew, StoredImages& stored, Values values, bool is_normalized,
                   std::vector<std::string>& warnings) {
  const Samples& first = stored.first();
  if (values == Values::automatic && first.storage == Storage::floats) {
    const ValueSurvey survey = crew.from_first([&] { return survey_values(first); });
    // A few small counts or ages are no pixels.
    const bool could_be_pixels = !first.are_features || first.shape[2] >= 64;
    if (!survey.are_bytes || !could_be_pixels) values = Values::plain;
    if (values == Values::plain && stored.training && stored.held_out)
      require_one_scale(crew, *stored.training, survey.largest, *stored.held_out);
    if (values == Values::plain && survey.largest > 32 && !is_normalized) {
      warnings.push_back(
          fmt::format("the values reach {:g} and are taken as they are, which seldom trains well. Pass "
                      "--normalize data",
                      survey.largest));
    }
  }
  if (values == Values::plain) return 1;
  for (std::optional<Samples>* part : {&stored.training, &stored.held_out}) {
    if (*part) store_as_bytes(**part);
  }
  return 255;
}

void choose_shape(Crew& crew, const Samples& first, const ImageRequest& asked, image::Size usual_size,
                  Preparation& how) {
  if (first.storage != Storage::image_files) {
    how.size = asked.size.value_or(image::Size{first.shape[0], first.shape[1]});
    how.channels =
        asked.channels.value_or(first.shape[2] == 1 && asked.normalization.mean.size() == 3 ? 3 : first.shape[2]);
    return;
  }
  const FileSurvey survey = crew.from_first([&] { return survey_files(first); });
  how.channels = asked.channels.value_or(survey.are_grey && asked.normalization.mean.size() != 3 ? 1 : 3);
  const std::int64_t pixels = survey.size.height * survey.size.width;
  const bool crops = asked.augmentation.resized_crop;
  const bool keeps_size =
      pixels > 0 && pixels <= (crops ? imagenet_side * imagenet_side : max_sample_values / how.channels);
  how.size = asked.size.value_or(keeps_size ? survey.size
                                 : crops    ? image::Size{imagenet_side, imagenet_side}
                                            : usual_size);
}

void check_shape(const Samples& samples, const ImageRequest& asked, const Preparation& how) {
  if (samples.are_features && (asked.size || asked.channels || asked.augmentation != Augmentation())) {
    throw InputError(
        fmt::format("{} is among {}, which cannot be resized or augmented. If they are images, pass "
                    "--sample-shape",
                    samples.place(0), samples.describe_shape()));
  }
  const std::int64_t stored_channels = samples.storage == Storage::image_files ? 3 : samples.shape[2];
  if (how.channels != stored_channels && (stored_channels > 4 || (how.channels != 1 && how.channels != 3))) {
    throw InputError(
        fmt::format("{} is among {}, which cannot be given {} channels. Leave --channels out, and use parts "
                    "of one data set",
                    samples.place(0), samples.describe_shape(), how.channels));
  }
  if (how.size.height * how.size.width * how.channels > max_sample_values) {
    throw InputError(fmt::format("images of {}x{}x{} have more than {} values. Pass a smaller --image-size",
                                 how.channels, how.size.height, how.size.width, max_sample_values));
  }
}

std::vector<float> for_each_channel(std::vector<float> values, std::int64_t channels) {
  if (values.size() == 1) values.assign(channels, values[0]);
  if (values.empty() || std::ssize(values) == channels) return values;
  throw InputError(
      fmt::format("the normalisation has {} values, but the samples have {} channels. Give --mean and "
                  "--std one value, or one for each",
                  values.size(), channels));
}

}  // namespace

ChosenPreparation choose_preparation(Crew& crew, StoredImages& stored, const Request& request,
                                     const ImageRequest& asked, image::Size usual_size) {
  ChosenPreparation chosen{{.augmentation = asked.augmentation}};
  Preparation& how = chosen.preparation;
  const bool is_normalized = asked.measures_normalization || !asked.normalization.mean.empty();
  how.divisor = choose_scale(crew, stored, request.values, is_normalized, chosen.warnings);
  choose_shape(crew, stored.first(), asked, usual_size, how);
  for (const std::optional<Samples>* part : {&stored.training, &stored.held_out}) {
    if (*part) check_shape(**part, asked, how);
  }
  if (asked.measures_normalization) {
    how.normalization =
        crew.from_first([&] { return measure_normalization(*make_image_dataset(stored.first(), how)); });
  } else {
    how.normalization = {for_each_channel(asked.normalization.mean, how.channels),
                         for_each_channel(asked.normalization.deviation, how.channels)};
  }
  return chosen;
}

}  // namespace ringfuse::data
