#pragma once

#include <ringfuse/core/data/datasets/image_dataset.hpp>
#include <ringfuse/core/data/datasets/target_scale.hpp>

namespace ringfuse::data {

/// Prepares the inputs as `make_image_dataset` does, and gives the standardised targets as fp32 labels. Samples that
/// have no targets, as for `predict`, get zeros.
std::unique_ptr<Dataset> make_regression_dataset(Samples samples, ImageTransform preparation, TargetSpec spec,
                                                 TargetSummary summary);

}  // namespace ringfuse::data
