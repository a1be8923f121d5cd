#include <atomic>
#include <fstream>
#include <mutex>
#include <thread>

#include <ringfuse/comm/buckets/gradient_exchange.hpp>
#include <ringfuse/comm/watchdog/watchdog.hpp>
#include <ringfuse/core/cpu/device.hpp>

#include "support/errors.hpp"
#include "support/files.hpp"
#include "support/thread_ranks.hpp"

// Tests the watchdog with a real engine. stall_detector_test.cpp tests its timing, on a simulated clock.

namespace ringfuse::testing {
namespace {

using comm::Engine;
using ::testing::ElementsAre;

/// Far longer than a busy machine leaves a runnable thread waiting, which would look like a silent rank.
constexpr double timeout = 2;

class Watchdog : public ::testing::Test {
 protected:
  void run(const std::function<void(Engine&)>& work) {
    run_ranks(3, [&](comm::World& world) {
      const auto device = cpu::make_device();
      Engine engine(world, *device);
      const auto note = [this](std::string_view error, int rank) {
        const std::scoped_lock lock(mutex_);
        if (!error.empty()) errors.emplace_back(error);
        if (!error.empty()) culprit = rank;
        has_reported_ = true;
      };
      comm::Watchdog watchdog(world, {timeout, [](std::string_view /*warning*/) {}, note});
      work(engine);
      barrier(engine);
      watchdog.leave();
    });
  }

  /// If no stall is reported, the test's time limit ends this.
  void sleep_until_reported() const {
    while (!has_reported_) std::this_thread::sleep_for(std::chrono::milliseconds(20));
  }

  bool has_reported() const { return has_reported_; }

  std::vector<std::string> errors;
  int culprit = -1;

 private:
  std::mutex mutex_;
  std::atomic<bool> has_reported_ = false;
};

TEST_F(Watchdog, NamesTheGradientThatARankNeverFinished) {
  run([&](Engine& engine) {
    comm::GradientExchange exchange(engine, {{{"fc.bias", {1}}, {"fc.weight", {1}}, {"stem", {1}}}, {}}, 0);
    engine.world().activity().start_step(12);
    engine.world().activity().enter("backward");
    exchange.mark_ready(0);
    exchange.mark_ready(2);
    if (engine.world().rank() == 2) sleep_until_reported();
    exchange.mark_ready(1);
    exchange.finish_step();
  });
  EXPECT_THAT(errors, ElementsAre(Says("rank 2 on node0 is alive but never submitted the gradient of fc.weight",
                                       "in backward, at step 12")));
  EXPECT_EQ(culprit, 2);
}

TEST_F(Watchdog, NamesTheCollectiveThatARankNeverSubmitted) {
  run([&](Engine& engine) {
    if (engine.world().rank() == 0) sleep_until_reported();
    all_reduce(engine, "loss", Tensor::zeros(engine.device(), {})).wait();
  });
  EXPECT_THAT(errors, ElementsAre(Says("rank 0 on node0 is alive but never submitted the all-reduce 'loss'")));
}

TEST_F(Watchdog, NamesTheRankThatNeverCameToABlockingCall) {
  run([&](Engine& engine) {
    if (engine.world().rank() == 1) sleep_until_reported();
    engine.world().barrier();
  });
  EXPECT_THAT(errors, ElementsAre(Says("rank 1 on node0 is alive but never submitted the collective that ends")));
}

TEST_F(Watchdog, BlamesTheDeviceWhenAllWaitForIt) {
  run([&](Engine& engine) {
    const comm::Activity::Scope waiting = engine.world().activity().wait_for_device();
    sleep_until_reported();
  });
  EXPECT_THAT(errors, ElementsAre(Says("all ranks are ready for the work on the device")));
  EXPECT_EQ(culprit, -1);
}

TEST_F(Watchdog, WaitsForARankThatComputesAndForOneThatSaves) {
  run([&](Engine& engine) {
    const std::chrono::duration<double> long_time(2 * timeout);
    const auto end = std::chrono::steady_clock::now() + long_time;
    while (engine.world().rank() == 1 && std::chrono::steady_clock::now() < end) {
    }
    barrier(engine);
    engine.world().run_and_sync_errors([&] {
      const comm::Activity::Scope saving = engine.world().activity().enter_long_phase("the save");
      if (engine.world().rank() == 0) std::this_thread::sleep_for(long_time);
    });
  });
  EXPECT_THAT(errors, ::testing::IsEmpty());
}

TEST_F(Watchdog, WaitsForARankThatWritesFilesWithoutSayingSo) {
  const Scratch scratch;
  run([&](Engine& engine) {
    for (int shard = 0; shard < 50 && engine.world().rank() == 0; ++shard) {
      write_file(scratch / std::to_string(shard), std::string(8192, 'w'));
      std::this_thread::sleep_for(std::chrono::duration<double>(timeout / 20));
    }
  });
  EXPECT_THAT(errors, ::testing::IsEmpty());
}

TEST_F(Watchdog, NamesARankThatOnlyLogs) {
  const Scratch scratch;
  run([&](Engine& engine) {
    while (engine.world().rank() == 0 && !has_reported()) {
      std::ofstream(scratch / "log", std::ios::app) << "still waiting for something that will not come\n";
      std::this_thread::sleep_for(std::chrono::milliseconds(20));
    }
  });
  EXPECT_THAT(errors, ElementsAre(Says("rank 0 on node0 is alive but never submitted")));
}

}  // namespace
}  // namespace ringfuse::testing
