#include <ringfuse/launch/setup/trial_batch.hpp>

namespace ringfuse::launch {

Shape batch_of(std::int64_t samples, Shape sample) {
  sample.insert(sample.begin(), samples);
  return sample;
}

Shape label_shape(const models::ModelKind& kind, const models::Blueprint& plan) {
  if (kind.reads_tokens()) return plan.input;
  return plan.targets > 0 && plan.output.empty() ? Shape{plan.targets} : plan.output;
}

TrialBatch::TrialBatch(Device& device, const models::ModelKind& kind, const models::Blueprint& plan,
                       const PrecisionConfig& precision, std::int64_t samples)
    : inputs(Tensor::zeros(device, batch_of(samples, plan.input),
                           kind.reads_tokens() ? DType::int32 : precision.input_type())),
      labels(Tensor::zeros(device, batch_of(samples, label_shape(kind, plan)),
                           plan.targets > 0 ? DType::fp32 : DType::int32)) {}

}  // namespace ringfuse::launch
