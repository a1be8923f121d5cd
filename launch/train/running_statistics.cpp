#include <algorithm>
#include <utility>

#include <ringfuse/comm/engine/collectives.hpp>
#include <ringfuse/core/kernels/kernel.hpp>
#include <ringfuse/launch/train/running_statistics.hpp>

namespace ringfuse::launch {

void average_statistics(comm::Engine& engine, const models::Module& model) {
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

StatisticsBackup::StatisticsBackup(const models::Module& model) : model_(model) {
  for (const models::NamedStatistics& each : model.statistics()) {
    models::RunningStatistics& copy = copies_.emplace_back(*each.statistics);
    for (Tensor* values : {&copy.mean, &copy.variance}) {
      const Tensor shared = std::exchange(*values, Tensor::empty(values->device(), values->shape()));
      values->copy_from(shared);
    }
  }
}

void StatisticsBackup::restore() const {
  for (std::size_t layer = 0; layer < copies_.size(); ++layer) {
    models::RunningStatistics& running = *model_.statistics()[layer].statistics;
    running.mean.copy_from(copies_[layer].mean);
    running.variance.copy_from(copies_[layer].variance);
    running.new_samples = copies_[layer].new_samples;
    running.batches = copies_[layer].batches;
  }
}

}  // namespace ringfuse::launch
