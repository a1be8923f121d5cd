#pragma once

#include <memory>

#include <ringfuse/core/data/dataset.hpp>
#include <ringfuse/core/data/datasets/target_scale.hpp>

namespace ringfuse::data {

/// Replaces the labels of `inputs` by the standardised targets, in fp32. Without `read_targets`, as for `predict`, they
/// are zeros.
std::unique_ptr<Dataset> make_regression_dataset(std::unique_ptr<Dataset> inputs, TargetReader read_targets,
                                                 TargetSpec spec, TargetSummary summary);

}  // namespace ringfuse::data
