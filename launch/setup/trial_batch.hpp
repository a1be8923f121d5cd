#pragma once

#include <ringfuse/launch/config/precision_config.hpp>
#include <ringfuse/models/catalog.hpp>

namespace ringfuse::launch {

Shape batch_of(std::int64_t samples, Shape sample);

/// The shape of one sample's labels, or of its targets.
Shape label_shape(const models::ModelKind& kind, const models::Blueprint& plan);

/// Zeros in the shapes and types that the loader gives, to try a model out.
struct TrialBatch {
  TrialBatch(Device& device, const models::ModelKind& kind, const models::Blueprint& plan,
             const PrecisionConfig& precision, std::int64_t samples);

  Tensor inputs;
  Tensor labels;
};

}  // namespace ringfuse::launch
