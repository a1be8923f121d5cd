#include <cmath>
#include <map>

#include <ringfuse/core/autocast.hpp>
#include <ringfuse/core/cpu/device.hpp>
#include <ringfuse/core/ops/linear.hpp>
#include <ringfuse/core/ops/loss.hpp>
#include <ringfuse/optim/distributed_optimizer.hpp>
#include <ringfuse/optim/sgd.hpp>

#include "support/errors.hpp"
#include "support/reference_training.hpp"
#include "support/thread_ranks.hpp"

namespace ringfuse::testing {
namespace {

using comm::World;
using optim::DistributedOptions;
using optim::StepReport;
using reference::Samples;
using reference::Weights;
using ::testing::ElementsAre;

constexpr std::int64_t inputs = 300;  // With 40 hidden units, the first weight is more than one segment.

Weights weights_from(std::uint64_t seed) {
  return {{"fc1.weight", random_array({40, inputs}, 4 * seed, DType::fp32, 0.1)},
          {"fc1.bias", random_array({40}, 4 * seed + 1, DType::fp32, 0.1)},
          {"fc2.weight", random_array({3, 40}, 4 * seed + 2, DType::fp32, 0.3)},
          {"fc2.bias", random_array({3}, 4 * seed + 3, DType::fp32, 0.1)}};
}

Samples samples_of(std::int64_t count, std::uint64_t seed) {
  Samples samples{random_array({count, inputs}, 100 + seed), {}};
  for (std::int64_t i = 0; i < count; ++i) samples.labels.push_back(static_cast<std::int32_t>((i + seed) % 3));
  return samples;
}

/// A rank's two-layer network. Every rank starts from weights of its own.
class Replica {
 public:
  Replica(World& world, const DistributedOptions& options) : world_(world), type_(options.compute_type) {
    std::vector<NamedParameter> named;
    for (const auto& [name, value] : weights_from(world.rank())) {
      named.push_back({name, &parameters_.try_emplace(name, upload(*device, value)).first->second});
    }
    optimizer.emplace(engine_, named, std::make_unique<optim::Sgd>(optim::Sgd::Options{0.9F, 0.05F}), options);
  }

  Variable loss_on(const Samples& samples) {
    const Autocast autocast{AutocastPolicy(type_)};
    const auto layer = [&](const Variable& x, const std::string& name, ops::Activation activation) {
      return ops::linear(x, parameters_.at(name + ".weight").variable(), parameters_.at(name + ".bias").variable(),
                         activation);
    };
    const Variable hidden = layer(Variable(upload(*device, samples.inputs)), "fc1", ops::Activation::relu);
    return ops::cross_entropy(layer(hidden, "fc2", ops::Activation::none), upload_labels(*device, samples.labels));
  }

  /// Takes this rank's share of the batch, in up to `parts` micro-batches.
  StepReport step(const Samples& batch, double learning_rate, std::int64_t parts = 1) {
    const Range own = even_part({0, std::ssize(batch.labels)}, world_.size(), world_.rank());
    parts = std::min(parts, own.size);
    for (std::int64_t part = 0; part < parts; ++part) {
      const Range rows = even_part(own, parts, part);
      const double share = static_cast<double>(rows.size) / static_cast<double>(batch.labels.size());
      if (part + 1 < parts) optimizer->accumulate(loss_on(batch.part(rows)), share);
      if (part + 1 == parts) optimizer->backward(loss_on(batch.part(rows)), share);
    }
    optimizer->step(learning_rate);
    return optimizer->finish().value();
  }

  Weights weights() const {
    Weights values;
    for (const auto& [name, parameter] : parameters_) values[name] = download(parameter.value());
    return values;
  }

  comm::Engine& engine() { return engine_; }
  Parameter& parameter(const std::string& name) { return parameters_.at(name); }

  std::unique_ptr<Device> device = cpu::make_device();

 private:
  World& world_;
  comm::Engine engine_{world_, *device};
  DType type_;
  std::map<std::string, Parameter> parameters_;

 public:
  std::optional<optim::DistributedOptimizer> optimizer;
};

DistributedOptions mixed(DType type, float loss_scale = 256) {
  return {.compute_type = type, .fusion = {.wire = type, .bucket_bytes = 1024}, .initial_loss_scale = loss_scale};
}

bool same_bits(const Weights& a, const Weights& b) {
  return std::all_of(a.begin(), a.end(),
                     [&](const auto& each) { return each.second.values == b.at(each.first).values; });
}

/// Trains on batches that split unevenly, one of which leaves ranks without a sample.
void expect_the_one_process_answer(int ranks, const DistributedOptions& options, std::int64_t parts, double tolerance) {
  SCOPED_TRACE(::testing::Message() << ranks << " ranks in " << name_of(options.compute_type));
  const std::vector<Samples> batches{samples_of(13, 0), samples_of(7, 1), samples_of(1, 2), samples_of(10, 3)};
  Weights expected = weights_from(0);
  reference::Sgd sgd{0.05, 0.9, 0.05, options.clip_norm};
  std::vector<std::pair<double, double>> losses_and_norms;
  for (const Samples& batch : batches) {
    const reference::Evaluation evaluation = reference::evaluate(expected, batch);
    losses_and_norms.emplace_back(evaluation.loss, sgd.step(expected, evaluation.gradients));
  }

  std::vector<Weights> results(ranks);
  run_ranks(ranks, [&](World& world) {
    Replica replica(world, options);
    for (std::size_t step = 0; step < batches.size(); ++step) {
      const StepReport report = replica.step(batches[step], 0.05, parts);
      const auto [loss, norm] = losses_and_norms[step];
      EXPECT_NEAR(report.loss, loss, tolerance * loss);
      EXPECT_NEAR(report.gradient_norm, norm, tolerance * norm);
    }
    results[world.rank()] = replica.weights();
  });
  EXPECT_LT(reference::update_error(weights_from(0), expected, results[0]), tolerance);
  for (const Weights& result : results) EXPECT_TRUE(same_bits(result, results[0]));
}

TEST(DistributedOptimizer, GivesTheOneProcessAnswerOnAnyNumberOfRanks) {
  for (const int ranks : {1, 2, 3, 5}) {
    expect_the_one_process_answer(ranks, mixed(DType::fp32), 1, 1e-5);
    expect_the_one_process_answer(ranks, mixed(DType::fp16), 1, 1e-2);
    expect_the_one_process_answer(ranks, mixed(DType::bf16), 1, 1e-1);
  }
}

TEST(DistributedOptimizer, MicroBatchesChangeNothing) { expect_the_one_process_answer(3, mixed(DType::fp32), 3, 1e-5); }

TEST(DistributedOptimizer, ClipsTheUnscaledGlobalNorm) {
  for (const DType type : {DType::fp32, DType::fp16}) {
    DistributedOptions options = mixed(type);
    options.clip_norm = 2.5;  // Above some of the steps' norms and below the others'.
    expect_the_one_process_answer(3, options, 1, type == DType::fp32 ? 1e-5 : 1e-2);
  }
}

TEST(DistributedOptimizer, OneRanksOverflowMakesAllSkipTheStepAsIfItHadNotBeen) {
  run_ranks(3, [](World& world) {
    Samples poisoned = samples_of(6, 1);
    poisoned.inputs.values.back() = 1e6;  // The last rank's; infinite in fp16.
    Replica overflowing(world, mixed(DType::fp16, 512));
    Replica clean(world, mixed(DType::fp16, 256));
    const StepReport skipped = overflowing.step(poisoned, 0.05);
    EXPECT_NE(skipped.overflowed, "");
    EXPECT_TRUE(same_bits(overflowing.weights(), weights_from(0)));

    const StepReport next = overflowing.step(samples_of(6, 2), 0.05);
    clean.step(samples_of(6, 2), 0.05);
    EXPECT_TRUE(next.overflowed.empty() && next.skipped_so_far == 1 && next.loss_scale == 256);
    EXPECT_TRUE(same_bits(overflowing.weights(), clean.weights()));
  });
}

TEST(DistributedOptimizer, TheScaleDoublesAfterEnoughCleanSteps) {
  run_ranks(2, [](World& world) {
    DistributedOptions options = mixed(DType::fp16, 8);
    options.loss_scale_growth_interval = 2;
    Replica replica(world, options);
    std::vector<float> scales(5);
    for (float& scale : scales) scale = replica.step(samples_of(4, 0), 0.01).loss_scale;
    EXPECT_THAT(scales, ElementsAre(8, 8, 16, 16, 32));
  });
}

TEST(DistributedOptimizer, ScalesTheLossIfAnythingIsFp16) {
  run_ranks(2, [](World& world) {
    const auto scale = [&](DType passes, DType wire) {
      DistributedOptions options = mixed(passes);
      options.fusion.wire = wire;
      return Replica(world, options).step(samples_of(4, 0), 0.01).loss_scale;
    };
    EXPECT_EQ(scale(DType::fp32, DType::fp16), 256);
    EXPECT_EQ(scale(DType::fp16, DType::fp32), 256);
    EXPECT_EQ(scale(DType::bf16, DType::bf16), 1);
  });
}

TEST(DistributedOptimizer, GivesUpOnAllRanksWhenNoScaleIsLeftToTry) {
  run_ranks(2, [](World& world) {
    Samples poisoned = samples_of(4, 0);
    poisoned.inputs[0] = NAN;
    const auto message = [&](DType type) {
      Replica replica(world, mixed(type, 4));
      return error_from<comm::JobError>([&] {
        for (int step = 0; step < 10; ++step) replica.step(poisoned, 0.01);
      });
    };
    EXPECT_THAT(message(DType::fp16), Says("step 3", "fc2.weight", "loss scale of 1"));
    EXPECT_THAT(message(DType::fp32), Says("step 1", "fc2.weight"));
  });
}

TEST(DistributedOptimizer, ReportsLagOneStepAndRanksCountEquallyByDefault) {
  run_ranks(2, [](World& world) {
    Replica replica(world, mixed(DType::fp32));
    const Samples batch = samples_of(4, 0);
    const Samples own = batch.part(even_part({0, 4}, 2, world.rank()));
    replica.optimizer->backward(replica.loss_on(own));
    EXPECT_THAT(error_from([&] { replica.optimizer->backward(replica.loss_on(own)); }), Says("twice", "accumulate"));
    EXPECT_FALSE(replica.optimizer->step(0.5));
    const StepReport first = replica.optimizer->step(0.25).value();
    EXPECT_TRUE(first.step == 1 && first.learning_rate == 0.5);
    EXPECT_NEAR(first.loss, reference::evaluate(weights_from(0), batch).loss, 1e-6);
    EXPECT_EQ(replica.optimizer->finish().value().step, 2);
    EXPECT_FALSE(replica.optimizer->finish());
  });
}

TEST(DistributedOptimizer, AParameterMayBeUnusedOnSomeRanksAndIsLeftAloneIfItIsOnAll) {
  for (const int ranks : {1, 3}) {
    run_ranks(ranks, [&](World& world) {
      Replica replica(world, mixed(DType::fp32));
      const auto step_through = [&](const std::string& layer, std::int64_t width) {
        const Variable x(upload(*replica.device, {{1, width}, std::vector<double>(width, 1)}));
        const Variable y = ops::linear(x, replica.parameter(layer + ".weight").variable());
        replica.optimizer->backward(ops::cross_entropy(y, upload_labels(*replica.device, {0})));
        replica.optimizer->step(0.1);
      };
      replica.step(samples_of(6, 0), 0.1);  // Momentum and decay would move every weight from here on.
      const Weights before = replica.weights();
      step_through(world.rank() == 0 ? "fc2" : "fc1", world.rank() == 0 ? 40 : inputs);
      replica.optimizer->finish();
      for (const auto& [name, after] : replica.weights()) {
        const bool is_used = name == "fc2.weight" || (name == "fc1.weight" && ranks > 1);
        EXPECT_EQ(after.values != before.at(name).values, is_used) << name;
      }
      const Weights rested = replica.weights();
      replica.step(samples_of(6, 0), 0.1);
      EXPECT_NE(replica.weights().at("fc1.bias").values, rested.at("fc1.bias").values);
    });
  }
}

TEST(DistributedOptimizer, NamesTheReplicaAndTheTensorThatHaveDrifted) {
  for (const int culprit : {0, 2}) {
    run_ranks(3, [&](World& world) {
      DistributedOptions options = mixed(DType::fp32);
      options.replica_check_interval = 4;
      Replica replica(world, options);
      int steps = 0;
      const std::string message = error_from<comm::JobError>([&] {
        for (; steps < 20; ++steps) {
          float& weight = replica.parameter("fc1.weight").value().data<float>()[9000];
          if (steps == 5 && world.rank() == culprit) weight = std::nextafter(weight, 1.0F);
          replica.optimizer->backward(replica.loss_on(samples_of(2, steps)));
          replica.optimizer->step(0);
        }
      });
      EXPECT_THAT(message, Says("weights of rank " + std::to_string(culprit), "step 8", "fc1.weight", "2 of the 3"));
      EXPECT_EQ(steps, 8);
    });
  }
}

TEST(DistributedOptimizer, RefusesAJoinThatWouldLeaveAReplicaBehind) {
  run_ranks(2, [](World& world) {
    Replica replica(world, mixed(DType::fp32));
    EXPECT_THAT(error_from([&] { replica.engine().join(); }), Says("Keep calling step"));
  });
}

TEST(DistributedOptimizer, ASteadyStepTakesNoNewMemory) {
  run_ranks(2, [](World& world) {
    Replica replica(world, mixed(DType::fp16));
    for (int step = 0; step < 2; ++step) replica.step(samples_of(8, step), 0.01);
    const MemoryPool::Usage before = replica.device->memory().usage();
    for (int step = 0; step < 20; ++step) replica.step(samples_of(8, step), 0.01);
    EXPECT_EQ(replica.device->memory().usage().source_allocations, before.source_allocations);
    EXPECT_EQ(replica.device->memory().usage().in_use, before.in_use);
  });
}

}  // namespace
}  // namespace ringfuse::testing
