#include <algorithm>

#include <ringfuse/launch/train/forward_backward.hpp>

namespace ringfuse::launch {

ForwardBackward::ForwardBackward(comm::Engine& engine, const Workload& workload, optim::DistributedOptimizer& optimizer,
                                 const RunConfig& config)
    : engine_(engine),
      model_(*workload.model),
      optimizer_(optimizer),
      kind_(*config.model.kind),
      autocast_(config.precision.autocast()),
      dropout_(config.seed.generator(Seed::Use::dropout)),
      loss_{static_cast<float>(config.model.label_smoothing), workload.regression_loss},
      accumulate_(config.loop.accumulate) {
  if (!config.model.sync_batch_norm || model_.statistics().empty() || engine.world().size() == 1) return;
  sum_over_ranks_ = [&engine](const Tensor& sums) {
    const comm::Phase pass = engine.clock().enter(comm::Phase::exchange);
    comm::all_reduce(engine, "batch norm's sums", sums, {.op = comm::ReduceOp::sum}).wait();
    engine.clock().enter(pass);
  };
}

void ForwardBackward::run(std::int64_t step, const data::Batch& batch) const {
  const Autocast autocast{autocast_};
  comm::World& world = engine_.world();
  // Synchronised batch norm needs every rank in every pass, with samples or without.
  const std::int64_t micro_batches =
      std::min(accumulate_, sum_over_ranks_ ? divide_up(batch.global_size, world.size()) : batch.size());
  for (std::int64_t micro_batch = 0; micro_batch < micro_batches; ++micro_batch) {
    const Range rows = even_part({0, batch.size()}, micro_batches, micro_batch);
    world.activity().enter("forward");
    engine_.clock().enter(comm::Phase::forward);
    const Variable loss = forward(step, batch, rows);
    const double share = static_cast<double>(rows.size) / static_cast<double>(batch.global_size);
    if (micro_batch + 1 < micro_batches) {
      optimizer_.accumulate(loss, share);
    } else {
      optimizer_.backward(loss, share);
    }
  }
}

Variable ForwardBackward::forward(std::int64_t step, const data::Batch& batch, Range rows) const {
  const ProfileRange range(engine_.device(), "forward");
  const models::Pass pass{true, dropout_.fork(step), batch.first + rows.begin, sum_over_ranks_};
  return training_loss(kind_, model_, batch.inputs.rows(rows), batch.labels.rows(rows),
                       {loss_.smoothing, loss_.regression, batch.known_fraction}, pass);
}

}  // namespace ringfuse::launch
