#pragma once

#include <array>
#include <string_view>
#include <vector>

#include <ringfuse/comm/buckets/bucket_plan.hpp>

namespace ringfuse::launch {

inline constexpr std::array<std::string_view, 4> exchange_workloads{"resnet50", "gpt2", "tiny", "latency"};

/// A workload's gradients, in the order of backward.
std::vector<comm::TensorSpec> gradients_of(std::string_view workload);

}  // namespace ringfuse::launch
