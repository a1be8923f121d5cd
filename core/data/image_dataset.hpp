#pragma once

#include <memory>
#include <optional>

#include <ringfuse/core/data/dataset.hpp>
#include <ringfuse/core/data/samples.hpp>
#include <ringfuse/core/random.hpp>

namespace ringfuse::data {

/// How stored samples become a model's input: resized, then cropped from a padded copy, then flipped.
struct Preparation {
  image::Size size;
  std::int64_t channels = 1;
  Augmentation augmentation{};

  /// Without it nothing is augmented, and a resized crop gives way to the middle 7/8, as in ImageNet's evaluation.
  std::optional<Random> random{};

  float divisor = 255;
  Normalization normalization{};
};

std::unique_ptr<Dataset> make_image_dataset(Samples samples, Preparation preparation);

}  // namespace ringfuse::data
