#pragma once

#include <ringfuse/core/image/resample.hpp>
#include <ringfuse/core/random.hpp>

// Which part of an image becomes a sample.

namespace ringfuse::image {

/// A crop and its output size, as `resample` takes them.
struct View {
  AxisMapping rows;
  AxisMapping columns;
  bool follows_pillow = false;  ///< The pixels are to be Pillow's, at some cost in time.
};

/// torchvision's Resize and CenterCrop: the image is scaled until it covers `margin` times the target, and its middle
/// is taken.
View centre_crop(Size image, Size target, double margin);

/// The size that gives the image's shortest edge this length.
Size with_shortest_edge(Size image, std::int64_t length);

/// The resize and centre crop of transformers' image processors. `target` must fit into `resized`.
View processor_crop(Size image, Size resized, Size target, Filter filter);

/// torchvision's RandomResizedCrop: 8% to all of the area, with sides from 3:4 to 4:3.
View random_resized_crop(Size image, Size target, Random random);

}  // namespace ringfuse::image
