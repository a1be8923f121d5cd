#include <ringfuse/comm/engine/collectives.hpp>
#include <ringfuse/launch/train/missing_targets.hpp>

namespace ringfuse::launch {

void count_missing_targets(comm::Engine& engine, data::Batch& batch) {
  if (!batch.needs_global_count) return;
  const Tensor counts = Tensor::empty(engine.host(), {2}, DType::int64);
  auto* values = counts.data<std::int64_t>();
  values[0] = batch.missing_targets;
  values[1] = batch.labels.size();
  comm::all_reduce(engine, "the count of missing targets", counts, {.op = comm::ReduceOp::sum}).wait();
  batch.known_fraction = data::share_of_known(values[0], values[1]);
  batch.needs_global_count = false;
}

}  // namespace ringfuse::launch
