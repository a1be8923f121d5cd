#pragma once

#include <ringfuse/core/data/datasets/image_dataset.hpp>
#include <ringfuse/core/data/datasets/stored_splits.hpp>

namespace ringfuse::data {

/// Collective. Chooses the divisor and the normalisation of `transform`: from the flags, else from the weights, else
/// from the training split. Both splits are read as bytes if their values are bytes. Throws InputError.
void choose_scale(OpenContext& context, StoredSplits& stored, const ImageOptions& requested, ImageTransform& transform);

}  // namespace ringfuse::data
