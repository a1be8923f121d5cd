#pragma once

#include <cstdint>

// Counts the parameters that this thread's modules create. A count above a model's own reveals a layer that was
// constructed, but never added to the model.
namespace ringfuse::models {

void count_added_parameter();
std::int64_t parameters_added_so_far();

}  // namespace ringfuse::models
