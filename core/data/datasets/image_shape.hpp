#pragma once

#include <ringfuse/core/data/datasets/image_dataset.hpp>
#include <ringfuse/core/data/datasets/stored_splits.hpp>

namespace ringfuse::data {

/// What a model asks of its input.
struct ModelInput {
  std::string name;
  image::Size usual_size;  ///< For images of many sizes.
  bool takes_features = true;
  DType type = DType::fp32;
};

/// Collective. Settles the shape: by the flags, else as the weights were trained, else from the first part. It makes
/// images of flat rows that are that. The result has no generator, and no scale yet. Throws InputError.
Preparation choose_shape(OpenContext& context, StoredSplits& stored, const ImageRequest& asked,
                         const ModelInput& model);

}  // namespace ringfuse::data
