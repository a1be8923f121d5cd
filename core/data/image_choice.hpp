#pragma once

#include <ringfuse/core/data/image_dataset.hpp>
#include <ringfuse/core/data/stored_images.hpp>

namespace ringfuse::data {

struct ChosenPreparation {
  Preparation preparation;  ///< Without a generator.
  std::vector<std::string> warnings;
};

/// Collective. Settles what the flags leave open, from the first part, and stores both as bytes if they are that.
/// Images of many sizes get `usual_size`. Throws InputError.
ChosenPreparation choose_preparation(Crew& crew, StoredImages& stored, const Request& request,
                                     const ImageRequest& asked, image::Size usual_size);

}  // namespace ringfuse::data
