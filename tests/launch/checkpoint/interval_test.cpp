#include <cmath>

#include <gtest/gtest.h>

#include <ringfuse/launch/checkpoint/interval.hpp>

namespace ringfuse::testing {
namespace {

/// The expected time for each second of work, when failures come at random.
double slowdown(double interval, double cost, double failure_interval) {
  return failure_interval * std::expm1((interval + cost) / failure_interval) / interval;
}

TEST(CheckpointInterval, WastesAsLittleAsTheBestThatASearchFinds) {
  for (const double failure_interval : {30.0, 600.0, 86400.0}) {
    for (const double cost : {0.02, 1.0, 20.0, 100.0}) {
      double best = HUGE_VAL;
      for (int step = 0; step < 2000; ++step)
        best = std::min(best, slowdown(0.01 * std::pow(1.01, step), cost, failure_interval));
      const double chosen = launch::optimal_checkpoint_interval({cost, cost}, failure_interval);
      EXPECT_LT(slowdown(chosen, cost, failure_interval) - 1, 1.002 * (best - 1)) << cost << " " << failure_interval;
    }
  }
}

TEST(CheckpointInterval, FollowsTheFailuresAndSparesASlowDisk) {
  EXPECT_EQ(launch::estimate_failure_interval(4, 1000, true), 250);
  EXPECT_EQ(launch::estimate_failure_interval(0, 400, true), 4000);
  EXPECT_GE(launch::optimal_checkpoint_interval({0, 100}, 30), 200);
}

}  // namespace
}  // namespace ringfuse::testing
