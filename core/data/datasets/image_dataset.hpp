#pragma once

#include <memory>
#include <optional>

#include <ringfuse/core/data/dataset.hpp>
#include <ringfuse/core/data/formats/samples.hpp>
#include <ringfuse/core/data/resize_spec.hpp>
#include <ringfuse/core/random.hpp>

namespace ringfuse::data {

/// How stored samples become a model's input: resized, then cropped from a padded copy, then flipped.
struct ImageTransform {
  image::Size size;
  std::int64_t channels = 1;
  Augmentation augmentation{};

  /// Unset for evaluation: nothing is augmented, and a resized crop becomes a centre crop of 7/8, as for ImageNet.
  std::optional<Random> random{};

  /// An image processor's geometry. It replaces the centre crop, but not training's resized crop.
  std::optional<ResizeSpec> resize{};

  image::Alpha alpha = image::Alpha::blend;
  bool has_16_bits = false;     ///< The image files have 16 bits per value.
  bool rejects_colour = false;  ///< One channel was inferred from grey files, so colour is an error.

  /// Bytes are scaled on the device. All else is scaled here in fp64, and must then fit into `type`.
  float divisor = 255;
  Normalization normalization{};
  DType type = DType::fp32;
  std::vector<std::string> feature_names{};  ///< For messages.
};

/// Decodes, resizes and augments samples as they are read. It serves rows of features too.
std::unique_ptr<Dataset> make_image_dataset(Samples samples, ImageTransform preparation);

}  // namespace ringfuse::data
