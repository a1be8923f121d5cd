#include <algorithm>
#include <cmath>
#include <utility>

#include <ringfuse/comm/engine/collectives.hpp>
#include <ringfuse/core/ops/view.hpp>
#include <ringfuse/core/recomputation.hpp>
#include <ringfuse/launch/setup/sharding.hpp>
#include <ringfuse/launch/train/forward_backward.hpp>
#include <ringfuse/launch/train/running_statistics.hpp>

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
      loss_plan_(workload.loss_plan),
      global_loss_(engine, workload),
      accumulate_(config.loop.accumulate),
      memory_(config.memory) {
  if (!config.model.sync_batch_norm || model_.statistics().empty() || engine.world().size() == 1) return;
  sum_over_ranks_ = [&engine](const Tensor& sums) {
    const comm::Phase pass = engine.clock().enter(comm::Phase::exchange);
    const comm::Handle summed = comm::all_reduce(engine, "batch norm's sums", sums, {.op = comm::ReduceOp::sum});
    engine.clock().note_needed(summed.key());
    summed.wait();
    engine.clock().enter(pass);
  };
}

bool ForwardBackward::run(std::int64_t step, const data::Batch& batch) const {
  const Autocast autocast{autocast_};
  comm::World& world = engine_.world();
  // Synchronised batch norm needs every rank in every pass, with samples or without.
  const std::int64_t micro_batches =
      std::min(accumulate_, sum_over_ranks_ ? divide_up(batch.global_size, world.size()) : batch.size());
  if (loss_plan_.communicates() && (world.size() > 1 || micro_batches > 1)) {
    run_jointly(step, batch, micro_batches);
  } else {
    run_separately(step, batch, micro_batches);
  }
  return !latest_recomputation_ || std::exchange(latest_recomputation_, nullptr)->blocks() > 1;
}

models::Pass ForwardBackward::start_forward(std::int64_t step, const data::Batch& batch, Range rows) const {
  engine_.world().activity().enter("forward");
  engine_.clock().enter(comm::Phase::forward);
  models::Pass pass = training_pass(memory_);
  pass.random = dropout_.fork(step);
  pass.first_sample = batch.first + rows.begin;
  pass.sum_over_ranks = sum_over_ranks_;
  latest_recomputation_ = pass.recomputation;
  return pass;
}

void ForwardBackward::run_backward(const Variable& loss, double share, bool is_last) const {
  is_last ? optimizer_.backward(loss, share) : optimizer_.accumulate(loss, share);
}

void ForwardBackward::run_separately(std::int64_t step, const data::Batch& batch, std::int64_t micro_batches) const {
  const auto loss_of_rows = [&](Range rows) {
    const ProfileRange range(engine_.device(), "forward");
    return training_loss(kind_, model_, batch.inputs.rows(rows), batch.labels.rows(rows),
                         {loss_.smoothing, loss_.regression, batch.known_fraction}, start_forward(step, batch, rows));
  };
  for (std::int64_t micro_batch = 0; micro_batch < micro_batches; ++micro_batch) {
    const Range rows = even_part({0, batch.size()}, micro_batches, micro_batch);
    const double share = static_cast<double>(rows.size) / static_cast<double>(batch.global_size);
    run_backward(loss_of_rows(rows), loss_plan_.method == LossPlan::Method::sum ? std::ceil(share) : share,
                 micro_batch + 1 == micro_batches);
  }
}

void ForwardBackward::run_jointly(std::int64_t step, const data::Batch& batch, std::int64_t micro_batches) const {
  const auto rows_of = [&](std::int64_t index) { return even_part({0, batch.size()}, micro_batches, index); };
  const auto output_of = [&](std::int64_t index) {
    const ProfileRange range(engine_.device(), "forward");
    return model_.forward(batch.inputs.rows(rows_of(index)), start_forward(step, batch, rows_of(index)));
  };
  const auto loss_for = [&](const Variable& output) {
    return global_loss_(output, batch.labels, batch.first, batch.global_size);
  };
  if (micro_batches == 0) {
    loss_for({});
    return;
  }
  const double share = static_cast<double>(batch.size()) / static_cast<double>(batch.global_size);
  if (micro_batches == 1) return optimizer_.backward(loss_for(output_of(0)), share);

  // Keeping the graphs of all micro-batches would undo --accumulate. So a first round finds the outputs' gradient, and
  // a second runs forward again to take it back through the model.
  std::vector<Variable> outputs;
  {
    const NoGrad no_grad;
    const StatisticsBackup statistics(model_);
    while (std::ssize(outputs) < micro_batches) outputs.push_back(output_of(std::ssize(outputs)));
    statistics.restore();
  }
  const DType type = outputs.front().type();
  Parameter all(ops::cat(std::exchange(outputs, {}), 0).value());
  optimizer_.accumulate(loss_for(all.variable().to(type)), share);
  if (!all.has_gradient()) all.overwrite_gradient().zero();
  for (std::int64_t index = 0; index < micro_batches; ++index) {
    const Variable output = output_of(index);
    const Tensor gradient = all.gradient().rows({rows_of(index).begin * loss_plan_.output[0], output.shape()[0]});
    const Variable root = Variable::result(Tensor::zeros(engine_.device(), {}), {output},
                                           [gradient](Backward& pass) { pass.pass_on(0, gradient); });
    run_backward(root, 0, index + 1 == micro_batches);
  }
}

}  // namespace ringfuse::launch
