#pragma once

#include <string_view>
#include <vector>

#include <ringfuse/comm/buckets/bucket_plan.hpp>

namespace ringfuse::launch {

/// A workload's gradients, in the order of backward.
std::vector<comm::TensorSpec> gradients_of(std::string_view workload);

}  // namespace ringfuse::launch
