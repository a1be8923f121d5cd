#pragma once

#include <ringfuse/core/data/datasets/image_dataset.hpp>
#include <ringfuse/core/data/datasets/stored_splits.hpp>

namespace ringfuse::data {

/// Collective. Settles the divisor and the normalisation of `how`: by the flags, else as the weights were trained, else
/// from the training part. It stores both parts as bytes if they are that. Throws InputError.
void choose_scale(OpenContext& context, StoredSplits& stored, const ImageRequest& asked, Preparation& how);

}  // namespace ringfuse::data
