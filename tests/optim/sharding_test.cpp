#include <algorithm>
#include <deque>
#include <iterator>

#include <gmock/gmock.h>

#include <ringfuse/core/autocast.hpp>
#include <ringfuse/core/cpu/device.hpp>
#include <ringfuse/core/meta_device.hpp>
#include <ringfuse/core/ops/elementwise.hpp>
#include <ringfuse/core/ops/linear.hpp>
#include <ringfuse/core/ops/reduce.hpp>
#include <ringfuse/core/ops/view.hpp>
#include <ringfuse/core/random.hpp>
#include <ringfuse/optim/adam.hpp>
#include <ringfuse/optim/distributed_optimizer.hpp>
#include <ringfuse/optim/sgd.hpp>
#include <ringfuse/optim/sharding/sharded_parameters.hpp>

#include "support/array.hpp"
#include "support/thread_ranks.hpp"

// The expected values are those of one unsharded rank, which distributed_optimizer_test.cpp holds to a reference.

namespace ringfuse::testing::sharding {
namespace {

constexpr std::int64_t layer_count = 8;
constexpr std::int64_t units = 12;

/// The layers that a micro-batch passes through, in any order and any number of times.
using Route = std::vector<std::int64_t>;

struct MicroBatch {
  Route route;
  std::uint64_t seed = 0;
  float scale = 1;
};

/// Layers that read their weights in three ways: in a linear layer, in matmul, and through a view.
class Stack {
 public:
  Stack(Device& device, const std::function<void(Parameter&)>& on_new, DType type, std::int64_t frozen)
      : device_(device) {
    for (std::int64_t index = 0; index < 2 * layer_count; ++index) {
      const Shape shape = index % 2 == 0 ? Shape{units, units} : Shape{units};
      Parameter& parameter = parameters_.emplace_back(upload(device, random_array(shape, index, DType::fp32, 0.5)));
      on_new(parameter);
      if (index / 2 == frozen) parameter.freeze(type);
      named.push_back({std::to_string(index / 2) + (index % 2 == 0 ? ".weight" : ".bias"), &parameter});
    }
  }

  Variable loss_on(const MicroBatch& batch) const {
    Variable x(upload(device_, random_array({3, units}, batch.seed)));
    for (const std::int64_t layer : batch.route) {
      const Variable& weight = parameters_[2 * layer].variable();
      const Variable& bias = parameters_[2 * layer + 1].variable();
      x = ops::tanh(layer % 3 == 0 ? ops::linear(x, weight, bias)
                                   : ops::matmul(x, layer % 3 == 1 ? weight : ops::transpose(weight, 0, 1)) + bias);
    }
    return ops::multiply(ops::mean(ops::multiply(x, x).to(DType::fp32)), batch.scale);
  }

  std::vector<NamedParameter> named;

 private:
  Device& device_;
  std::deque<Parameter> parameters_;
};

struct Job {
  int stage = 0;
  int rule = 0;  ///< SGD, LARS, AdamW or LAMB.
  std::int64_t frozen = -1;
  Route traced{0, 1, 2, 3, 4, 5, 6, 7};
  optim::DistributedOptions options{.fusion = {.bucket_bytes = 0}};
};

std::unique_ptr<optim::Optimizer> make_rule(int rule) {
  if (rule < 2) return std::make_unique<optim::Sgd>(optim::Sgd::Options{0.9F, 0.05F, false, rule == 1 ? 0.1F : 0.0F});
  return std::make_unique<optim::Adam>(
      optim::Adam::Options{.epsilon = 1e-3F, .weight_decay = 0.05F, .is_lamb = rule == 3});
}

optim::AccessTrace trace_of(const Job& job) {
  const std::unique_ptr<Device> meta = make_meta_device("cpu", {});
  optim::AccessRecorder recorder(job.options.compute_type);
  const Stack stack(
      *meta, [&](Parameter& each) { recorder.add(each); }, job.options.compute_type, job.frozen);
  const Autocast autocast{AutocastPolicy(job.options.compute_type)};
  recorder.enter(optim::AccessRecorder::Stage::forward);
  const Variable loss = stack.loss_on({job.traced});
  recorder.enter(optim::AccessRecorder::Stage::backward);
  loss.backward();
  return recorder.finish(stack.named);
}

class Rank {
 public:
  Rank(comm::World& world, const Job& job)
      : world_(world),
        autocast_(AutocastPolicy(job.options.compute_type)),
        shards(job.stage == 0 ? nullptr
                              : std::make_unique<optim::ShardedParameters>(
                                    *device, trace_of(job),
                                    optim::ShardOptions{job.stage, world.rank(), world.size(), job.options.compute_type,
                                                        job.options.fusion})),
        stack(
            *device, [this](Parameter& each) { shards ? shards->adopt(each) : void(); }, job.options.compute_type,
            job.frozen),
        optimizer(engine_, stack.named, make_rule(job.rule), job.options, shards.get()) {}

  /// `owners` has the rank of each micro-batch.
  optim::StepReport step(const std::vector<MicroBatch>& batches, const std::vector<int>& owners) {
    const auto is_own = [&](int owner) { return owner % world_.size() == world_.rank(); };
    std::int64_t left = std::ranges::count_if(owners, is_own);
    for (std::size_t index = 0; index < batches.size(); ++index) {
      if (!is_own(owners[index])) continue;
      const Variable loss = stack.loss_on(batches[index]);
      const double share = 1 / static_cast<double>(batches.size());
      --left > 0 ? optimizer.accumulate(loss, share) : optimizer.backward(loss, share);
    }
    optimizer.step(0.05);
    return optimizer.finish().value();
  }

  /// Collective. As the ops read them.
  std::vector<float> weights() const {
    std::vector<float> all;
    const auto read = [&] {
      for (const NamedParameter& each : stack.named)
        std::ranges::copy(each.parameter->value().to_floats(), std::back_inserter(all));
    };
    shards ? shards->run_and_join(read) : read();
    return all;
  }

  std::unique_ptr<Device> device = cpu::make_device();

 private:
  comm::World& world_;
  comm::Engine engine_{world_, *device};
  Autocast autocast_;

 public:
  std::unique_ptr<optim::ShardedParameters> shards;
  Stack stack;
  optim::DistributedOptimizer optimizer;
};

struct Outcome {
  std::vector<optim::StepReport> reports;
  std::vector<float> weights;
};

struct Step {
  std::vector<MicroBatch> batches;
  std::vector<int> owners;
};

Outcome train(int ranks, const Job& job, const std::vector<Step>& steps, const std::vector<int>& nodes = {}) {
  std::vector<Outcome> outcomes(ranks);
  run_ranks(
      ranks,
      [&](comm::World& world) {
        Rank rank(world, job);
        Outcome& own = outcomes[world.rank()];
        for (const auto& [batches, owners] : steps) own.reports.push_back(rank.step(batches, owners));
        own.weights = rank.weights();
      },
      nodes);
  for (const Outcome& outcome : outcomes) EXPECT_EQ(outcome.weights, outcomes[0].weights);
  return outcomes[0];
}

class Draws {
 public:
  explicit Draws(std::uint64_t seed) : random_(seed) {}

  int below(std::int64_t count) { return static_cast<int>(random_.below(count, drawn_++)); }

  /// It starts with a layer that is never frozen.
  Route route() {
    Route route(1 + below(10));
    for (std::size_t place = 1; place < route.size(); ++place) route[place] = below(layer_count);
    return route;
  }

 private:
  Random random_;
  std::uint64_t drawn_ = 0;
};

TEST(Sharding, AnyRoutesOnAnyRanksGiveTheOneProcessAnswer) {
  for (int seed = 0; seed < 96; ++seed) {
    SCOPED_TRACE(seed);
    Draws draws(seed);
    Job job{.rule = seed / 3 % 4, .frozen = draws.below(2) == 0 ? -1 : 1 + draws.below(layer_count - 1)};
    if (draws.below(2) == 0) job.traced = draws.route();
    job.options.fusion.bucket_bytes = std::int64_t{600} * draws.below(3);
    job.options.clip_norm = 0.1F * static_cast<float>(draws.below(2));
    job.options.replica_check_interval = 2;
    std::vector<Step> steps(4);
    for (Step& step : steps) {
      for (int count = draws.below(6); count > 0; --count) {
        step.batches.push_back({draws.below(2) == 0 ? job.traced : draws.route(), 100U + draws.below(1000)});
        step.owners.push_back(draws.below(60));
      }
    }
    const Outcome expected = train(1, job, steps);
    job.stage = 1 + seed % 3;
    std::vector<int> nodes(2 + draws.below(4));
    for (int& node : nodes) node = seed % 2 * draws.below(3);
    const Outcome found = train(static_cast<int>(nodes.size()), job, steps, nodes);
    EXPECT_THAT(found.weights, ::testing::Pointwise(::testing::FloatNear(5e-6F), expected.weights));
    for (std::size_t step = 0; step < steps.size(); ++step) {
      EXPECT_NEAR(found.reports[step].loss, expected.reports[step].loss, 1e-6);
      EXPECT_NEAR(found.reports[step].gradient_norm, expected.reports[step].gradient_norm, 1e-5);
    }
  }
}

TEST(Sharding, OneRanksOverflowMakesAllSkipTheStep) {
  for (const int stage : {1, 2, 3}) {
    Job job{.stage = stage, .rule = 2};
    job.options = {
        .compute_type = DType::fp16, .fusion = {.wire = DType::fp16, .bucket_bytes = 0}, .loss_scale_is_static = true};
    const Step clean{{{job.traced, 1}, {job.traced, 2}}, {0, 2}};
    const Step overflowing{{{job.traced, 3}, {{0}, 4, 1e6F}}, {0, 1}};
    const Outcome found = train(3, job, {clean, overflowing, clean});
    EXPECT_EQ(found.reports[1].overflowed, "0.weight");
    EXPECT_EQ(found.reports[2].skipped_so_far, 1);
    EXPECT_EQ(found.weights, train(3, job, {clean, clean}).weights);
  }
}

TEST(Sharding, TheReplicaCheckFindsAChangedCopy) {
  for (const int stage : {1, 3}) {
    run_ranks(3, [&](comm::World& world) {
      Rank rank(world, {.stage = stage, .options = {.compute_type = DType::bf16}});
      rank.optimizer.step(0.1);
      rank.shards->wait_for_transfers();
      const Parameter& changed = *rank.stack.named[stage == 1 ? 6 : 7].parameter;
      if (world.rank() == 2) changed.value_as(stage == 1 ? DType::bf16 : DType::fp32).view(1, {}).zero();
      EXPECT_THAT([&] { rank.optimizer.finish(); }, ::testing::ThrowsMessage<comm::JobError>(::testing::AllOf(
                                                        ::testing::HasSubstr("weights of rank 2"),
                                                        ::testing::HasSubstr(stage == 1 ? "3.weight" : "3.bias"))));
    });
  }
}

TEST(Sharding, AtStageThreeARankHoldsAFewBucketsAtATime) {
  run_ranks(2, [&](comm::World& world) {
    Rank rank(world, {.stage = 3});
    const std::int64_t before = rank.device->memory().usage().in_use;
    rank.device->memory().reset_peak();
    rank.weights();
    const std::int64_t bucket_bytes = rank.shards->plan().buckets()[0].elements.size * size_of(DType::fp32);
    const auto most = static_cast<std::int64_t>(optim::RecentBuckets::capacity + optim::TransferOrder::prefetch);
    static_assert(most < layer_count);
    EXPECT_LE(rank.device->memory().usage().peak - before, most * bucket_bytes);
    EXPECT_EQ(rank.device->memory().usage().in_use, before);
  });
}

TEST(ShardPlan, ThePartsOfTheRanksTileEveryTensorAndDoNotOverlapInAShard) {
  for (int seed = 0; seed < 200; ++seed) {
    Draws draws(seed);
    optim::AccessTrace trace;
    for (int count = 1 + draws.below(12); count > 0; --count) {
      const Shape shape = draws.below(3) == 0 ? Shape{draws.below(300)} : Shape{1 + draws.below(90), draws.below(90)};
      trace.forward.push_back({trace.tensors.size()});
      trace.tensors.push_back({{"", shape}, draws.below(4) == 0, draws.below(3) == 0, draws.below(3) > 0});
    }
    const int ranks = 2 + draws.below(40);
    const optim::ShardPlan plan(trace, {3, 0, ranks, DType::bf16, {.bucket_bytes = draws.below(20000)}});
    std::vector<std::int64_t> covered(trace.tensors.size());
    for (int rank = 0; rank < ranks; ++rank) {
      std::int64_t end = 0;
      for (std::size_t tensor = 0; tensor < covered.size(); ++tensor) {
        const optim::OwnPart part = plan.part_of(tensor, rank);
        if (part.elements.size == 0) continue;
        ASSERT_EQ(part.elements.begin, covered[tensor]);
        ASSERT_GE(part.offset, end);
        ASSERT_EQ(part.offset % 8, 0);
        covered[tensor] = part.elements.end();
        end = part.offset + part.elements.size;
        ASSERT_LE(end * ranks, (tensor < plan.trained().tensors().size() ? plan.trained() : plan.all()).size());
      }
    }
    for (std::size_t traced = 0; traced < covered.size(); ++traced)
      ASSERT_EQ(covered[plan.tensor_of(traced)], element_count(trace.tensors[traced].spec.shape));
  }
}

}  // namespace
}  // namespace ringfuse::testing::sharding
