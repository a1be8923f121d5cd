#include <fmt/format.h>

#include <ringfuse/comm/engine/collectives.hpp>
#include <ringfuse/core/ops/elementwise.hpp>
#include <ringfuse/core/ops/reduce.hpp>
#include <ringfuse/launch/setup/loss.hpp>
#include <ringfuse/launch/train/global_loss.hpp>
#include <ringfuse/optim/sharding/sharded_parameters.hpp>

namespace ringfuse::launch {
namespace {

Tensor converted(const Tensor& values, DType type) { return Variable(values).to(type).value(); }

/// A new fp32 tensor.
Tensor times(const Tensor& values, float factor) {
  return ops::multiply(Variable(converted(values, DType::fp32)), factor).value();
}

/// Waiting for other ranks counts as communication in the step-time breakdown.
Tensor wait_as_exchange(comm::Engine& engine, const comm::Handle& handle) {
  const comm::Phase pass = engine.clock().enter(comm::Phase::exchange);
  engine.clock().note_needed(handle.key());
  Tensor result = handle.wait();
  engine.clock().enter(pass);
  return result;
}

Tensor gather_through_host(comm::World& world, const Tensor& own) {
  std::vector<std::byte> all;
  for (const std::vector<std::byte>& each : world.all_gather_lists(own.to_bytes()))
    all.insert(all.end(), each.begin(), each.end());
  Shape shape = own.shape();
  shape[0] = 1;
  shape[0] = std::ssize(all) / size_of(own.type()) / element_count(shape);
  return Tensor::from_bytes(own.device(), shape, own.type(), all);
}

/// Until a rank is at a collective of the loss, it may need weights from those that already are.
void serve_shards(const Workload& workload) {
  if (workload.shards) workload.shards->join();
}

}  // namespace

GlobalLoss::GlobalLoss(comm::Engine& engine, const Workload& workload)
    : kind_(*workload.kind),
      plan_(workload.loss_plan),
      all_reduce_([&engine, &workload](const Tensor& sums) {
        serve_shards(workload);

        wait_as_exchange(engine, comm::all_reduce(engine, "a sum in the loss", sums, {.op = comm::ReduceOp::sum}));
      }),
      all_gather_([&engine, &workload](const Tensor& own) {
        serve_shards(workload);

        return wait_as_exchange(engine, comm::all_gather(engine, "an argument of the loss", own));
      }) {}

GlobalLoss::GlobalLoss(comm::World& world, const Workload& workload)
    : kind_(*workload.kind),
      plan_(workload.loss_plan),
      all_reduce_([&world, &workload](const Tensor& sums) {
        serve_shards(workload);

        sums.copy_from(ops::sum(Variable(gather_through_host(world, sums.reshape({1, sums.size()}))), {0}).value());
      }),
      all_gather_([&world, &workload](const Tensor& own) {
        serve_shards(workload);
        return gather_through_host(world, own);
      }) {}

Variable GlobalLoss::operator()(const Variable& output, const Tensor& labels, std::int64_t first,
                                std::int64_t global_size) const {
  const std::int64_t samples = labels.shape()[0];
  if (samples == 0) {
    if (global_size > 0) join_without_samples(labels);
    return output ? ops::sum(output).to(DType::fp32) : Variable();
  }
  const float share = static_cast<float>(samples) / static_cast<float>(global_size);
  return plan_.method == LossPlan::Method::all_reduce ? all_reduced(output, labels, share)
                                                      : all_gathered(output, labels, first, share);
}

Variable GlobalLoss::all_reduced(const Variable& output, const Tensor& labels, float share) const {
  std::size_t made = 0;
  const auto require = [&](bool is_as_planned) {
    if (is_as_planned) return;
    throw Error(fmt::format(
        "the loss of {} runs other ops than it did at the start. Give it the same ops for every batch", kind_.name));
  };
  const ReductionHook hook([&](ReductionHook::Reduction reduction, const Variable& own) {
    require(made < plan_.reductions.size());
    const LossPlan::Reduction& planned = plan_.reductions[made++];
    if (!planned.is_over_samples) return own;
    require(reduction.kind == planned.kind && own.shape() == planned.shape);
    const float weight = planned.kind == ReductionHook::Kind::mean ? share : 1;
    const Tensor all = times(own.value(), weight);
    all_reduce_(all);
    return Variable::result(converted(all, own.type()), {own}, [factor = weight / share](Backward& pass) {
      pass.pass_on(0, times(pass.upstream(), factor));
    });
  });
  Variable loss = loss_of(kind_, output, labels);
  require(made == plan_.reductions.size());
  return loss;
}

Variable GlobalLoss::all_gathered(const Variable& output, const Tensor& labels, std::int64_t first, float share) const {
  const Tensor outputs = all_gather_(output.value().to(DType::fp32)).to(output.type());
  const Range own{first * plan_.output[0], output.shape()[0]};
  const Variable all = Variable::result(outputs, {output}, [own, share](Backward& pass) {
    pass.pass_on(0, times(pass.upstream().rows(own), 1 / share));
  });
  return loss_of(kind_, all, all_gather_(labels));
}

void GlobalLoss::join_without_samples(const Tensor& labels) const {
  if (plan_.method == LossPlan::Method::all_gather) {
    Shape none = plan_.output;
    none[0] = 0;
    all_gather_(Tensor::empty(labels.device(), none));
    all_gather_(labels);
    return;
  }
  for (const LossPlan::Reduction& each : plan_.reductions) {
    if (each.is_over_samples) all_reduce_(Tensor::zeros(labels.device(), each.shape));
  }
}

}  // namespace ringfuse::launch
