#pragma once

#include <string_view>
#include <vector>

#include <ringfuse/comm/buckets/bucket_plan.hpp>

namespace ringfuse::launch {

/// The gradient shapes of a --workload of `bench exchange`, in the order in which backward produces them.
std::vector<comm::TensorSpec> gradients_of(std::string_view workload);

}  // namespace ringfuse::launch
