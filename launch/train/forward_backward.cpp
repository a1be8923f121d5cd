#include <algorithm>
#include <utility>

#include <ringfuse/core/kernels/kernel.hpp>
#include <ringfuse/launch/setup/loss.hpp>
#include <ringfuse/launch/train/forward_backward.hpp>

namespace ringfuse::launch {

ForwardBackward::ForwardBackward(comm::Engine& engine, models::Model& model, optim::DistributedOptimizer& optimizer,
                                 const Options& options)
    : engine_(engine), model_(model), optimizer_(optimizer), options_(options) {
  if (!options.sync_batch_norm || model.statistics().empty() || engine.world().size() == 1) return;
  sum_over_ranks_ = [&engine](const Tensor& sums) {
    const comm::Phase pass = engine.clock().enter(comm::Phase::exchange);
    comm::all_reduce(engine, "batch norm's sums", sums, {.op = comm::ReduceOp::sum}).wait();
    engine.clock().enter(pass);
  };
}

void ForwardBackward::run(std::int64_t step, const data::Batch& batch) const {
  const Autocast autocast{options_.autocast()};
  comm::World& world = engine_.world();
  // Synchronised batch norm needs every rank in every pass, with samples or without.
  const std::int64_t parts =
      std::min(options_.accumulate, sum_over_ranks_ ? divide_up(batch.global_size, world.size()) : batch.size());
  for (std::int64_t part = 0; part < parts; ++part) {
    const Range rows = even_part({0, batch.size()}, parts, part);
    world.activity().enter("forward");
    engine_.clock().enter(comm::Phase::forward);
    const Variable loss = forward(step, batch, rows);
    const double share = static_cast<double>(rows.size) / static_cast<double>(batch.global_size);
    if (part + 1 < parts) {
      optimizer_.accumulate(loss, share);
    } else {
      optimizer_.backward(loss, share);
    }
  }
}

Variable ForwardBackward::forward(std::int64_t step, const data::Batch& batch, Range rows) const {
  const ProfileRange range(engine_.device(), "forward");
  const models::Pass pass{true, options_.random_for(SeedUse::dropout).fork(step), batch.first + rows.begin,
                          sum_over_ranks_};
  return training_loss(*options_.model, model_, batch.inputs.rows(rows), batch.labels.rows(rows),
                       static_cast<float>(options_.label_smoothing), pass);
}

void equalize_statistics(comm::Engine& engine, const models::Module& model) {
  comm::World& world = engine.world();
  if (world.size() == 1 || model.statistics().empty()) return;
  std::vector<std::int64_t> own;
  for (const models::NamedStatistics& each : model.statistics())
    own.push_back(std::exchange(each.statistics->new_samples, 0));
  const Tensor sums = Tensor::from_bytes(engine.host(), {std::ssize(own)}, DType::int64, std::as_bytes(std::span(own)));
  std::vector<std::int64_t> all(own.size());
  std::ranges::copy(
      comm::all_reduce(engine, "batch norm's sample counts", sums, {.op = comm::ReduceOp::sum}).wait().to_bytes(),
      std::as_writable_bytes(std::span(all)).begin());

  std::vector<Tensor> weighted;
  for (std::size_t layer = 0; layer < own.size(); ++layer) {
    if (all[layer] == 0) continue;  // Frozen or synchronised, and so equal already.
    const models::RunningStatistics& running = *model.statistics()[layer].statistics;
    const auto share = static_cast<float>(static_cast<double>(own[layer]) / static_cast<double>(all[layer]));
    for (const Tensor& values : {running.mean, running.variance}) {
      values.stream().launch(
          kernels::Unary<kernels::Multiply>{values.operand(), values.operand(), values.size(), {share}});
      weighted.push_back(values);
    }
  }
  if (weighted.empty()) return;
  comm::all_reduce(engine, "batch norm's running statistics", weighted, weighted, {.op = comm::ReduceOp::sum})
      .wait_all();
  comm::barrier(engine);  // On GPUs the sums are only queued so far, and what follows may block on other ranks.
}

}  // namespace ringfuse::launch
