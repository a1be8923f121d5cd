#include <fmt/format.h>

#include <ringfuse/launch/setup/workload.hpp>
#include <ringfuse/optim/sharding/sharded_parameters.hpp>

namespace ringfuse::launch {

void run_passes(const Workload& workload, const std::function<void()>& passes) {
  workload.shards ? workload.shards->run_and_join(passes) : passes();
}

void require_masked_targets(const Workload& workload) {
  if (workload.loss_plan.masks_missing_targets) return;
  throw InputError(fmt::format(
      "the data has missing targets, which make the loss of {} or its gradient NaN. Mask them before any arithmetic "
      "but the difference, as in where(isnan(y), 0, x - y), or fill them in",
      workload.kind->name));
}

}  // namespace ringfuse::launch
