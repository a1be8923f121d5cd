#include <algorithm>
#include <deque>
#include <numbers>
#include <random>

#include <gtest/gtest.h>

#include <ringfuse/comm/recording/job_timeline.hpp>
#include <ringfuse/launch/tools/study/prediction.hpp>

namespace ringfuse::testing {
namespace {

TEST(Prediction, TheExpectedMaximumMatchesPublishedValues) {
  EXPECT_NEAR(launch::expected_maximum(1), 0, 1e-6);
  EXPECT_NEAR(launch::expected_maximum(2), std::numbers::inv_sqrtpi, 1e-6);
  EXPECT_NEAR(launch::expected_maximum(10), 1.53875, 1e-4);
  EXPECT_NEAR(launch::expected_maximum(1000), 3.24144, 1e-4);
}

TEST(Prediction, ACollectiveCostsWhatItsAlgorithmDoes) {
  const auto seconds = [](const launch::Transfer& transfer, std::int64_t ranks_per_node, bool uses_nccl = false) {
    return launch::transfer_seconds(transfer, {1e-3, 1e6}, ranks_per_node, uses_nccl);
  };
  EXPECT_DOUBLE_EQ(seconds({"all-reduce", 8'000'000, 8, 2}, 4, /*uses_nccl=*/true), 14e-3 + 14);
  EXPECT_DOUBLE_EQ(seconds({"all-reduce", 8'000'000, 8, 2}, 4), 2e-3 + 8);  // The ring is between the nodes.
  EXPECT_DOUBLE_EQ(seconds({"all-reduce", 1000, 8, 8}, 1), 3 * (1e-3 + 1e-3));
  EXPECT_DOUBLE_EQ(seconds({"all-gather", 8'000'000, 8, 8}, 1), 7e-3 + 7);
  EXPECT_DOUBLE_EQ(seconds({"all-reduce", 8'000'000, 2, 2}, 4), 2e-3 + 4 * 8);  // Four such groups share each link.
}

/// Simulates second by second, and returns how long a step waits in the steady state.
int simulated_wait(const std::vector<launch::TimedTransfer>& transfers, int busy) {
  std::deque<std::pair<std::size_t, double>> link;  // Each transfer's number, and the seconds that it still needs.
  const auto pass_a_second = [&link] {
    if (!link.empty() && --link.front().second == 0) link.pop_front();
  };
  int waited = 0;
  for (int second = 0; second < 10 * busy; ++second, pass_a_second()) {
    if (second % busy == 0) waited = 0;
    for (std::size_t number = 0; number < transfers.size(); ++number) {
      if (transfers[number].submitted == second % busy) link.emplace_back(number, transfers[number].seconds);
    }
    const auto is_needed = [&](const auto& each) { return transfers[each.first].needed == second % busy; };
    for (; std::ranges::any_of(link, is_needed); ++waited) pass_a_second();
  }
  return waited;
}

TEST(Prediction, TransfersQueueAsInASimulatedLink) {
  std::mt19937 random(3);
  constexpr int busy = 100;
  for (int trial = 0; trial < 300; ++trial) {
    std::vector<launch::TimedTransfer> transfers(1 + random() % 6);
    double submitted = 0;
    for (launch::TimedTransfer& each : transfers) {
      submitted += static_cast<double>(random() % 12);
      each = {submitted, submitted + static_cast<double>(random() % 30), static_cast<double>(1 + random() % 40)};
    }
    ASSERT_DOUBLE_EQ(launch::non_overlapped_seconds(transfers, busy), simulated_wait(transfers, busy)) << trial;
  }
}

TEST(Prediction, AGatherAfterTheUpdateIsHiddenUntilTheNextStepNeedsIt) {
  EXPECT_DOUBLE_EQ(launch::non_overlapped_seconds({{9, 12, 5}}, 10), 2);
  EXPECT_DOUBLE_EQ(launch::non_overlapped_seconds({{9, -1, 14}}, 10), 4);  // Nobody waits, but the link sets the pace.
}

/// 0.1 s of computation, and then 1 MB in a ring over links of 10 MB/s. `slowness` scales the measured step.
launch::Point ring_point(std::int64_t ranks, std::int64_t nodes, double slowness = 1) {
  const double ring = 0.2 * static_cast<double>(nodes - 1) / static_cast<double>(nodes);
  launch::Measurement run{.nodes = nodes, .transfers = {{"all-reduce", 1'000'000, ranks, nodes, 1, 1}}};
  launch::RankProfile rank{"host", 8};
  rank.seconds[launch::StepPhase::backward] = 0.1 * slowness;
  rank.seconds[launch::StepPhase::communication] = ring * slowness;
  run.ranks.assign(ranks, rank);
  run.all_reduce = {{256, 1e-11}, {1'000'000, std::max(ring, 1e-3)}};
  return {{}, ranks, 8 * ranks, {run}};
}

launch::Forecast forecast_for(const std::vector<launch::Point>& points,
                              const std::vector<launch::NetworkSpec>& networks = {}) {
  const launch::Study study{.batch_size = 8, .scalings = {"weak"}, .points = points};
  return launch::predict_weak_scaling(launch::series_of(study).at(0), networks);
}

TEST(Prediction, OneNodeGivesNone) {
  EXPECT_TRUE(forecast_for({ring_point(1, 1), ring_point(4, 1)}, {{25e9}}).predictions.empty());
}

TEST(Prediction, AHeldOutPointGivesTheErrorAndWidensTheBand) {
  const launch::Forecast exact = forecast_for({ring_point(1, 1), ring_point(2, 2), ring_point(4, 4)});
  ASSERT_EQ(exact.checks.size(), 1);
  EXPECT_NEAR(exact.checks[0].error(), 0, 1e-6);
  const launch::PredictedPoint& eight = exact.predictions.at(0).points.at(1);
  EXPECT_NEAR(eight.efficiency, 0.1 / (0.1 + 0.2 * 7 / 8), 1e-6);
  EXPECT_NEAR(eight.efficiency / eight.band.low, 1.05, 1e-6);

  const launch::Forecast missed = forecast_for({ring_point(1, 1), ring_point(2, 2), ring_point(4, 4, 1.25)});
  EXPECT_NEAR(missed.checks.at(0).error(), -0.2, 1e-6);
  const launch::PredictedPoint& wider = missed.predictions.at(0).points.at(1);
  EXPECT_NEAR(wider.efficiency / wider.band.low, 1.2, 1e-6);
}

TEST(Prediction, AnotherNetworkChangesABaselineOnSeveralNodesToo) {
  const launch::Forecast forecast = forecast_for({ring_point(2, 2), ring_point(4, 4)}, {{1e15}});
  EXPECT_NEAR(forecast.predictions.at(1).points.at(1).efficiency, 1, 1e-4);
}

TEST(ClockOffset, IsWithinItsUncertainty) {
  std::mt19937 random(4);
  std::exponential_distribution<double> delay(1e4);
  for (const double ahead : {-86400.0, 0.0, 0.003, 1e6}) {
    std::vector<comm::BarrierTimes> own;
    std::vector<comm::BarrierTimes> reference;
    for (int barrier = 0; barrier < 32; ++barrier) {
      own.push_back({ahead + barrier - delay(random), ahead + barrier + delay(random)});
      reference.push_back({barrier - delay(random), barrier + delay(random)});
    }
    const comm::ClockOffset offset = comm::clock_offset(own, reference);
    EXPECT_NEAR(offset.seconds, ahead, offset.uncertainty);
    EXPECT_LT(offset.uncertainty, 1e-4);
  }
}

}  // namespace
}  // namespace ringfuse::testing
