#pragma once

#include <memory>
#include <optional>

#include <ringfuse/core/data/dataset.hpp>
#include <ringfuse/core/data/formats/samples.hpp>
#include <ringfuse/core/random.hpp>

namespace ringfuse::data {

/// How stored samples become a model's input: resized, then cropped from a padded copy, then flipped.
struct Preparation {
  image::Size size;
  std::int64_t channels = 1;
  Augmentation augmentation{};

  /// Without it nothing is augmented, and a resized crop gives way to the middle 7/8, as in ImageNet's evaluation.
  std::optional<Random> random{};

  image::Alpha alpha = image::Alpha::blend;
  bool has_16_bits = false;     ///< Of image files.
  bool refuses_colour = false;  ///< There is one channel only because the files that were looked at are grey.

  /// Bytes are scaled on the device. All else is scaled here in fp64, and must then fit into `type`.
  float divisor = 255;
  Normalization normalization{};
  DType type = DType::fp32;
  std::vector<std::string> feature_names{};  ///< For messages.
};

std::unique_ptr<Dataset> make_image_dataset(Samples samples, Preparation preparation);

}  // namespace ringfuse::data
