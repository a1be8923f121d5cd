#include <algorithm>
#include <atomic>
#include <numeric>
#include <random>

#include <ringfuse/comm/engine.hpp>
#include <ringfuse/core/cpu/device.hpp>

#include "support/array.hpp"
#include "support/errors.hpp"
#include "support/thread_ranks.hpp"

namespace ringfuse::testing {
namespace {

using comm::Engine;
using comm::FusionPlan;
using comm::World;

FusionPlan uneven_plan(DType wire) {
  return {{{"a", {3}}, {"b", {70, 1000}}, {"c", {0}}, {"d", {129}}, {"e", {5, 5}}, {"f", {2000}}, {"g", {1}}},
          {wire, 1024, 256}};
}

Tensor gradient_of(const Engine& engine, std::size_t tensor) {
  return engine.gradients().view(engine.plan().offset_of(tensor), engine.plan().tensors()[tensor].shape);
}

/// Hands in random gradients, each rank in an order and at a pace that `timing` decides.
void exchange(World& world, Engine& engine, std::mt19937& timing, const std::function<Array(const Shape&)>& gradient) {
  std::vector<std::size_t> order(engine.plan().tensors().size());
  std::iota(order.begin(), order.end(), 0);
  std::shuffle(order.begin(), order.end(), timing);
  Device& device = engine.gradients().device();
  for (const std::size_t tensor : order) {
    gradient_of(engine, tensor).copy_from(upload(device, gradient(engine.plan().tensors()[tensor].shape)));
    engine.mark_ready(tensor);
    if (timing() % 4 == 0) std::this_thread::sleep_for(std::chrono::microseconds(timing() % 500));
  }
  engine.scalars().copy_from(upload(device, {{1}, {100001.0 * world.rank()}}));
  engine.finish_step();
}

TEST(Engine, AveragesGradientsThatArriveInAnyOrder) {
  for (const int ranks : {1, 2, 3, 4}) {
    run_ranks(ranks, [&](World& world) {
      const auto device = cpu::make_device();
      std::mt19937 timing(world.rank());
      for (const DType wire : {DType::fp32, DType::fp16, DType::bf16}) {
        Engine engine(world, *device, uneven_plan(wire), 1);
        for (int step = 0; step < 3; ++step) {
          // Small multiples of 6, so that every partial mean is exact on every wire.
          const auto gradient = [step](const Shape& shape, double rank) {
            Array values(shape);
            for (std::int64_t i = 0; i < values.size(); ++i)
              values[i] = 6 * (static_cast<double>((i + step) % 7) + rank);
            return values;
          };
          exchange(world, engine, timing, [&](const Shape& shape) { return gradient(shape, world.rank()); });
          for (std::size_t tensor = 0; tensor < engine.plan().tensors().size(); ++tensor) {
            const Array mean = download(gradient_of(engine, tensor));
            EXPECT_EQ(mean.values, gradient(mean.shape, (ranks - 1) / 2.0).values);
          }
          EXPECT_EQ(download(engine.scalars())[0], 100001.0 * (ranks - 1) / 2);  // Beyond any 16-bit wire.
        }
      }
    });
  }
}

TEST(Engine, TimingChangesNoBit) {
  std::vector<std::vector<float>> results(9);
  for (int rerun = 0; rerun < 3; ++rerun) {
    run_ranks(3, [&](World& world) {
      const auto device = cpu::make_device();
      Engine engine(world, *device, uneven_plan(DType::fp16), 1);
      std::mt19937 timing(10 * rerun + world.rank());
      exchange(world, engine, timing, [&](const Shape& shape) { return random_array(shape, world.rank()); });
      results[3 * rerun + world.rank()] = engine.gradients().to_floats();
    });
  }
  EXPECT_THAT(results, ::testing::Each(results[0]));
}

/// Counts the messages that its copies send, and can make them fail.
class Tap final : public comm::Transport {
 public:
  struct Controls {
    std::atomic<int> sent = 0;
    std::atomic<bool> broken = false;
  };

  Tap(std::unique_ptr<Transport> inner, Controls& controls) : inner_(std::move(inner)), controls_(controls) {}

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
  std::unique_ptr<comm::Request> broadcast(std::span<std::byte> bytes, int root) override {
    return inner_->broadcast(bytes, root);
  }
  std::unique_ptr<comm::Request> all_gather(std::span<const std::byte> own, std::span<std::byte> all) override {
    return inner_->all_gather(own, all);
  }
  std::unique_ptr<comm::Request> duplicate(std::unique_ptr<Transport>& copy) override {
    auto request = inner_->duplicate(copy);
    copy = std::make_unique<Tap>(std::move(copy), controls_);
    return request;
  }

 private:
  std::unique_ptr<Transport> inner_;
  Controls& controls_;
};

class TappedEngine {
 public:
  explicit TappedEngine(World& outer)
      : world(std::make_unique<Tap>(outer.duplicate_transport(), controls), "host"),
        engine(world, *device, {{{"late", {8}}, {"early", {8}}}, {.bucket_bytes = 0}}, 1) {}

  Tap::Controls controls;
  World world;
  std::unique_ptr<Device> device = cpu::make_device();
  Engine engine;
};

TEST(Engine, ReducesABucketWhileTheCallerIsStillBusy) {
  run_ranks(2, [](World& world) {
    TappedEngine tapped(world);
    tapped.engine.mark_ready(0);
    // The second message leaves only after the other rank's first has arrived. The test's time limit ends a failure.
    while (tapped.controls.sent < 2) std::this_thread::yield();
    tapped.engine.mark_ready(1);
    tapped.engine.finish_step();
    EXPECT_EQ(tapped.controls.sent, 6);  // Two hops for each bucket and for the scalars, and no negotiation.
  });
}

TEST(Engine, PassesItsThreadsFailureToTheCaller) {
  run_ranks(2, [](World& world) {
    TappedEngine tapped(world);
    tapped.controls.broken = true;
    tapped.engine.mark_ready(0);
    tapped.engine.mark_ready(1);
    EXPECT_EQ(error_from([&] { tapped.engine.finish_step(); }), "the link is down");
  });
}

TEST(Engine, CanBeDestroyedWhileItWaitsForAnotherRank) {
  run_ranks(2, [](World& world) {
    TappedEngine tapped(world);
    if (world.rank() == 0) {
      tapped.engine.mark_ready(0);
      while (tapped.controls.sent < 1) std::this_thread::yield();
      EXPECT_THAT(error_from([&] { tapped.engine.finish_step(); }), Says("without a gradient for early"));
    }
  });
}

TEST(Engine, RefusesPlansThatDiffer) {
  run_ranks(3, [](World& world) {
    const auto device = cpu::make_device();
    const Shape shape = world.rank() == 1 ? Shape{4, 3} : Shape{3, 4};
    EXPECT_THAT(error_from<comm::JobError>([&] {
                  Engine(world, *device, {{{"fc.weight", shape}}, {}}, 1);
                }),
                Says("fc.weight", "[3, 4]", "rank 1 on node0 has [4, 3]"));
  });
}

}  // namespace
}  // namespace ringfuse::testing
