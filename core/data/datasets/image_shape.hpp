#pragma once

#include <ringfuse/core/data/datasets/image_dataset.hpp>
#include <ringfuse/core/data/datasets/stored_splits.hpp>

namespace ringfuse::data {

/// What a model asks of its input.
struct ModelInput {
  std::string name;
  image::Size usual_size;  ///< Used if the images differ in size.
  bool takes_features = true;
  DType type = DType::fp32;
};

/// Collective. Chooses the input's size and channels: from the flags, else from the weights, else from the first split.
/// Flat rows that are square images are reshaped. The result has no generator and no scale yet. Throws InputError.
ImageTransform choose_shape(OpenContext& context, StoredSplits& stored, const ImageOptions& requested,
                            const ModelInput& model);

}  // namespace ringfuse::data
