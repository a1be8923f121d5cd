#pragma once

#include <ringfuse/launch/setup/workload.hpp>
#include <ringfuse/models/weights.hpp>

// No shape shows how many heads a model's attention has, and other programs' weights do not say it.

namespace ringfuse::launch {

/// Heads of the model's usual size, or of GPT-2's for weights of one of its published sizes.
std::int64_t usual_heads(const models::ModelKind& kind, const models::ModelSize& size,
                         const models::WeightFile* weights);

/// Throws InputError unless the workload's count is the one that --model stands for, or makes no difference.
void confirm_heads(Device& device, const Options& options, const Workload& workload, const models::WeightFile& weights);

}  // namespace ringfuse::launch
