#pragma once

#include <ringfuse/core/image/resample.hpp>
#include <ringfuse/core/random.hpp>

// Which part of an image becomes a sample. Both follow torchvision.

namespace ringfuse::image {

/// A crop and its output size, as `resample` takes them.
struct View {
  AxisMapping rows;
  AxisMapping columns;
};

/// Resize and CenterCrop: the image is scaled until it covers `margin` times the target, and its middle is taken.
View centre_crop(Size image, Size target, double margin);

/// RandomResizedCrop: 8% to all of the area, with sides from 3:4 to 4:3.
View random_resized_crop(Size image, Size target, Random random);

}  // namespace ringfuse::image
