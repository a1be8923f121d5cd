#include <algorithm>
#include <atomic>
#include <numeric>
#include <random>
#include <thread>

#include <ringfuse/comm/buckets/gradient_exchange.hpp>
#include <ringfuse/core/cpu/device.hpp>

#include "support/array.hpp"
#include "support/errors.hpp"
#include "support/thread_ranks.hpp"

namespace ringfuse::testing {
namespace {

using comm::BucketPlan;
using comm::Engine;
using comm::GradientExchange;
using comm::World;

BucketPlan uneven_plan(DType wire) {
  return {{{"a", {3}}, {"b", {70, 1000}}, {"c", {0}}, {"d", {129}}, {"e", {5, 5}}, {"f", {2000}}, {"g", {1}}},
          {wire, 1024, 256}};
}

Tensor gradient_of(const GradientExchange& exchange, std::size_t tensor) {
  return exchange.gradients().view(exchange.plan().offset_of(tensor), exchange.plan().tensors()[tensor].shape);
}

/// Runs one step. Each rank marks its gradients ready in an order and at a pace that `timing` decides.
void run_step(World& world, GradientExchange& exchange, std::mt19937& timing,
              const std::function<Array(const Shape&)>& gradient) {
  std::vector<std::size_t> order(exchange.plan().tensors().size());
  std::iota(order.begin(), order.end(), 0);
  std::shuffle(order.begin(), order.end(), timing);
  Device& device = exchange.gradients().device();
  for (const std::size_t tensor : order) {
    gradient_of(exchange, tensor).copy_from(upload(device, gradient(exchange.plan().tensors()[tensor].shape)));
    exchange.mark_ready(tensor);
    if (timing() % 4 == 0) std::this_thread::sleep_for(std::chrono::microseconds(timing() % 500));
  }
  exchange.scalars().copy_from(upload(device, {{1}, {100001.0 * world.rank()}}));
  exchange.finish_step();
}

TEST(GradientExchange, AveragesGradientsThatArriveInAnyOrder) {
  for (const int ranks : {1, 2, 3, 4}) {
    run_ranks(ranks, [&](World& world) {
      const auto device = cpu::make_device();
      std::mt19937 timing(world.rank());
      for (const DType wire : {DType::fp32, DType::fp16, DType::bf16}) {
        Engine engine(world, *device);
        GradientExchange exchange(engine, uneven_plan(wire), 1);
        for (int step = 0; step < 3; ++step) {
          // Small multiples of 6, so that every partial mean is exact on every wire.
          const auto gradient = [step](const Shape& shape, double rank) {
            Array values(shape);
            for (std::int64_t i = 0; i < values.size(); ++i)
              values[i] = 6 * (static_cast<double>((i + step) % 7) + rank);
            return values;
          };
          run_step(world, exchange, timing, [&](const Shape& shape) { return gradient(shape, world.rank()); });
          for (std::size_t tensor = 0; tensor < exchange.plan().tensors().size(); ++tensor) {
            const Array mean = download(gradient_of(exchange, tensor));
            EXPECT_EQ(mean.values, gradient(mean.shape, (ranks - 1) / 2.0).values);
          }
          EXPECT_EQ(download(exchange.scalars())[0], 100001.0 * (ranks - 1) / 2);  // Beyond any 16-bit wire.
        }
      }
    });
  }
}

TEST(GradientExchange, TimingChangesNoBit) {
  std::vector<std::vector<float>> results(9);
  for (int rerun = 0; rerun < 3; ++rerun) {
    run_ranks(3, [&](World& world) {
      const auto device = cpu::make_device();
      Engine engine(world, *device);
      GradientExchange exchange(engine, uneven_plan(DType::fp16), 1);
      std::mt19937 timing(10 * rerun + world.rank());
      run_step(world, exchange, timing, [&](const Shape& shape) { return random_array(shape, world.rank()); });
      results[3 * rerun + world.rank()] = exchange.gradients().to_floats();
    });
  }
  EXPECT_THAT(results, ::testing::Each(results[0]));
}

/// Counts the messages that it and its duplicates send, and can make them fail.
class CountingTransport final : public comm::Transport {
 public:
  struct Controls {
    std::atomic<int> sent = 0;
    std::atomic<bool> broken = false;
  };

  CountingTransport(std::unique_ptr<Transport> inner, Controls& controls)
      : inner_(std::move(inner)), controls_(controls) {}

  int rank() const override { return inner_->rank(); }
  int size() const override { return inner_->size(); }
  int node_leader() const override { return inner_->node_leader(); }

  std::unique_ptr<comm::Request> send(std::span<const std::byte> bytes, int to, int tag) override {
    if (controls_.broken) throw Error("the link is down");
    ++controls_.sent;
    return inner_->send(bytes, to, tag);
  }
  std::unique_ptr<comm::Request> receive(std::span<std::byte> bytes, int from, int tag) override {
    return inner_->receive(bytes, from, tag);
  }
  void keep_alive(std::shared_ptr<void> memory) override { inner_->keep_alive(std::move(memory)); }
  std::unique_ptr<comm::Mailbox> open_mailbox() override { return inner_->open_mailbox(); }
  void all_reduce(std::span<std::byte> bytes, DType type, comm::ReduceOp op) override {
    inner_->all_reduce(bytes, type, op);
  }
  std::unique_ptr<comm::Request> broadcast(std::span<std::byte> bytes, int root) override {
    return inner_->broadcast(bytes, root);
  }
  std::unique_ptr<comm::Request> all_gather(std::span<const std::byte> own, std::span<std::byte> all) override {
    return inner_->all_gather(own, all);
  }
  std::unique_ptr<comm::Request> duplicate(std::unique_ptr<Transport>& copy) override {
    auto request = inner_->duplicate(copy);
    copy = std::make_unique<CountingTransport>(std::move(copy), controls_);
    return request;
  }

 private:
  std::unique_ptr<Transport> inner_;
  Controls& controls_;
};

class CountedExchange {
 public:
  explicit CountedExchange(World& outer)
      : world(std::make_unique<CountingTransport>(outer.duplicate_transport(), controls), "host"),
        engine(world, *device, {.algorithm = comm::Algorithm::ring}),
        exchange(engine, {{{"late", {8}}, {"early", {8}}}, {.bucket_bytes = 0}}, 1) {
    controls.sent = 0;
  }

  CountingTransport::Controls controls;
  World world;
  std::unique_ptr<Device> device = cpu::make_device();
  Engine engine;
  GradientExchange exchange;
};

TEST(GradientExchange, ReducesABucketWhileTheCallerIsStillBusy) {
  run_ranks(2, [](World& world) {
    CountedExchange counted(world);
    counted.exchange.mark_ready(0);
    // The second message leaves only after the other rank's first has arrived. The test's time limit ends a failure.
    while (counted.controls.sent < 2) std::this_thread::yield();
    counted.exchange.mark_ready(1);
    counted.exchange.finish_step();
    EXPECT_EQ(counted.controls.sent, 6);  // Two hops for each bucket and for the scalars.
  });
}

TEST(GradientExchange, PassesItsThreadsFailureToTheCaller) {
  run_ranks(2, [](World& world) {
    CountedExchange counted(world);
    counted.controls.broken = true;
    counted.exchange.mark_ready(0);
    counted.exchange.mark_ready(1);
    EXPECT_EQ(error_from([&] { counted.exchange.finish_step(); }), "the link is down");
  });
}

TEST(GradientExchange, CanBeDestroyedWhileItWaitsForAnotherRank) {
  run_ranks(2, [](World& world) {
    CountedExchange counted(world);
    if (world.rank() == 0) {
      counted.exchange.mark_ready(0);
      while (counted.controls.sent < 1) std::this_thread::yield();
      EXPECT_THAT(error_from([&] { counted.engine.join(); }), Says("Finish the step first"));
    }
  });
}

TEST(GradientExchange, AnUnusedTensorCountsAsZeroAndItsUsageSaysOnHowManyRanks) {
  run_ranks(4, [](World& world) {
    const auto device = cpu::make_device();
    Engine engine(world, *device);
    GradientExchange exchange(engine, {{{"never", {1}}, {"once", {1}}, {"always", {1}}}, {.bucket_bytes = 0}}, 0);
    for (int step = 0; step < 2; ++step) {
      for (std::size_t tensor = 0; tensor < 3; ++tensor) {
        gradient_of(exchange, tensor).copy_from(upload(*device, {{1}, {8}}));
        if (tensor == 2 || (tensor == 1 && world.rank() == step)) exchange.mark_ready(tensor);
      }
      exchange.finish_step();
      EXPECT_THAT(exchange.usage().to_floats(), ::testing::ElementsAre(0, 0.25, 1));
      EXPECT_EQ(gradient_of(exchange, 0).to_floats()[0], 0);
      EXPECT_EQ(gradient_of(exchange, 1).to_floats()[0], 2);
    }
  });
}

TEST(GradientExchange, ASecondOneOnTheSameEngineGivesTheSameBits) {
  const auto work = [](World& world) {
    const auto device = cpu::make_device();
    Engine engine(world, *device);
    GradientExchange first(engine, uneven_plan(DType::fp16), 1);
    GradientExchange second(engine, uneven_plan(DType::fp16), 1);
    std::mt19937 timing(world.rank());
    for (GradientExchange* exchange : {&first, &second}) {
      run_step(world, *exchange, timing, [&](const Shape& shape) { return random_array(shape, world.rank()); });
    }
    EXPECT_TRUE(first.gradients().to_floats() == second.gradients().to_floats());
    barrier(engine);
  };
  run_ranks(3, work, {0, 1, 2});
}

TEST(GradientExchange, ASideThreadMayWaitForANameWhileAnotherRanksBackwardIsSlow) {
  run_ranks(2, [](World& world) {
    const auto device = cpu::make_device();
    Engine engine(world, *device, {.deadlock_timeout = std::chrono::milliseconds(5)});
    GradientExchange exchange(engine, {{{"a", {1}}, {"b", {1}}}, {.bucket_bytes = 0}}, 0);
    if (world.rank() == 0) exchange.mark_ready(0);
    const comm::Handle metric = all_reduce(engine, "metric", upload(*device, {{1}, {2.0 * world.rank()}}));
    std::jthread side([&] { EXPECT_EQ(error_from([&] { metric.wait(); }), "no error"); });
    if (world.rank() == 1) std::this_thread::sleep_for(std::chrono::milliseconds(100));
    exchange.finish_step();
    side.join();
    EXPECT_EQ(metric.wait().to_floats()[0], 1);
    barrier(engine);
  });
}

TEST(GradientExchange, RefusesPlansThatDiffer) {
  run_ranks(3, [](World& world) {
    const auto device = cpu::make_device();
    Engine engine(world, *device);
    const Shape shape = world.rank() == 1 ? Shape{4, 3} : Shape{3, 4};
    EXPECT_THAT(error_from<comm::JobError>([&] {
                  GradientExchange(engine, {{{"fc.weight", shape}}, {}}, 1);
                }),
                Says("fc.weight", "[3, 4]", "rank 1 on node0 has [4, 3]"));
  });
}

}  // namespace
}  // namespace ringfuse::testing
