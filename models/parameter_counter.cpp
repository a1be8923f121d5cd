#include <ringfuse/models/parameter_counter.hpp>

namespace ringfuse::models {
namespace {

thread_local std::int64_t added_parameters = 0;

}  // namespace

void count_added_parameter() { ++added_parameters; }

std::int64_t parameters_added_so_far() { return added_parameters; }

}  // namespace ringfuse::models
