#pragma once

#include <string>
#include <vector>

#include <ringfuse/launch/setup/training_plan.hpp>

namespace ringfuse::launch {

/// Warnings about settings that are allowed, but do not do what they seem to.
std::vector<std::string> warnings_about(const ModelConfig& model, const OptimizerConfig& optimizer,
                                        const Workload& workload, const TrainingPlan& plan);

}  // namespace ringfuse::launch
