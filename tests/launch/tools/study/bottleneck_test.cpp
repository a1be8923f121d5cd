#include <cmath>
#include <random>

#include <ringfuse/launch/tools/study/analysis.hpp>

#include "support/errors.hpp"

namespace ringfuse::testing {
namespace {

using launch::StepPhase;

/// Simulates steps of about 100 ms. All ranks leave the all-reduce together, once the last has arrived.
launch::Measurement simulated_run(int ranks, const std::string& fault, int culprit, std::mt19937& random) {
  constexpr int steps = 30;
  std::normal_distribution<double> noise(1, 0.01);
  launch::Measurement run{.nodes = ranks};
  for (int rank = 0; rank < ranks; ++rank) run.ranks.push_back({"n" + std::to_string(rank), 32});
  for (int step = 0; step < steps; ++step) {
    std::vector<double> arrivals;
    for (int rank = 0; rank < ranks; ++rank) {
      const bool is_slow = (fault == "slow rank" && rank == culprit) || (fault == "jitter" && rank == step % ranks);
      const double passes = 0.09 * noise(random) * (is_slow ? 1.2 + 0.3 * (ranks % 2) : 1);
      const double input = fault == "input" && rank == culprit ? 0.05 : 0.0005;
      run.ranks[rank].seconds[StepPhase::backward] += passes / steps;
      run.ranks[rank].seconds[StepPhase::input] += input / steps;
      arrivals.push_back(input + passes);
    }
    for (int rank = 0; rank < ranks; ++rank) {
      launch::StepBreakdown& seconds = run.ranks[rank].seconds;
      seconds[StepPhase::waiting] += (std::ranges::max(arrivals) - arrivals[rank]) / steps;
      seconds[StepPhase::communication] += (fault == "communication" ? 0.05 : 0.003) / steps;
      seconds[StepPhase::optimizer] += 0.005 / steps;
    }
  }
  return run;
}

launch::Study simulated_study(const std::vector<int>& sizes, const std::string& fault, int culprit,
                              std::mt19937& random) {
  launch::Study study{.batch_size = 32, .repeats = 3, .scalings = {"weak"}};
  for (const int ranks : sizes) {
    launch::Point& point = study.points.emplace_back(launch::Point{{}, ranks, std::int64_t{32} * ranks});
    for (int repeat = 0; repeat < 3; ++repeat)
      point.runs.push_back(simulated_run(ranks, ranks == sizes.back() ? fault : "none", culprit, random));
  }
  return study;
}

TEST(Bottleneck, IsTheFaultThatWasInjected) {
  std::mt19937 random(9);
  for (int ranks = 3; ranks < 40; ++ranks) {
    for (const std::string fault : {"none", "slow rank", "input", "communication", "jitter"}) {
      const auto culprit = static_cast<int>(random() % ranks);
      const launch::Study study = simulated_study({1, 2, ranks}, fault, culprit, random);
      const launch::ScalingSummary summary = launch::StudyAnalysis(study).summaries.at(0);
      ASSERT_EQ(summary.bottleneck.kind, fault) << ranks;
      EXPECT_EQ(summary.bottleneck.host, fault == "slow rank" || fault == "input" ? "n" + std::to_string(culprit) : "");
      EXPECT_EQ(summary.scales_to_ranks,
                fault == "none" || (ranks % 2 == 0 && (fault == "slow rank" || fault == "jitter")) ? ranks : 2);
    }
  }
}

TEST(Bottleneck, AHostThatIsSlowInOneRepeatOnlyIsNotNamed) {
  std::mt19937 random(10);
  launch::Study study = simulated_study({1, 4}, "slow rank", 2, random);
  study.points[1].runs[0] = simulated_run(4, "none", 0, random);
  EXPECT_EQ(launch::StudyAnalysis(study).summaries.at(0).bottleneck.host, "");
}

/// Steps of 30 ms on two hosts, 8 of them in backward and the rest in the all-reduce. 1 MB is sent after backward.
launch::Measurement run_without_input_wait(double reading, double seconds_per_megabyte) {
  launch::Measurement run{.nodes = 2, .buckets = {{1'000'000, 0}}};
  for (const char* host : {"n0", "n1"}) {
    launch::RankProfile& rank = run.ranks.emplace_back(launch::RankProfile{host, 8, {}, reading});
    rank.seconds[StepPhase::backward] = 0.008;
    rank.seconds[StepPhase::communication] = 0.02;
    rank.seconds[StepPhase::waiting] = 0.002;
  }
  if (seconds_per_megabyte > 0) run.all_reduce = {{256, 20e-6}, {1'000'000, seconds_per_megabyte}};
  return run;
}

launch::Bottleneck bottleneck_of(const launch::Measurement& run) {
  return launch::find_bottleneck(run, std::span(&run, 1), {});
}

TEST(Bottleneck, IsTheInputIfSaturatedWorkersDelayTheAllReduce) {
  for (const double seconds_per_megabyte : {0.0, 0.001}) {
    const launch::Bottleneck bottleneck = bottleneck_of(run_without_input_wait(0.026, seconds_per_megabyte));
    EXPECT_EQ(bottleneck.kind, "input");
    EXPECT_EQ(bottleneck.host, "");
    EXPECT_NEAR(bottleneck.share, (26.0 - 8) / 30, 1e-9);
    EXPECT_THAT(bottleneck.cause, Says("the data workers are saturated"));
  }
  EXPECT_NEAR(bottleneck_of(run_without_input_wait(0.033, 0.001)).share, (30.0 - 8) / 30, 1e-9);
}

TEST(Bottleneck, IsCommunicationIfTheWorkersIdleOrTheLinkIsSlowAlone) {
  for (const auto& [reading, seconds_per_megabyte] : {std::pair(0.02, 0.0), {0.02, 0.02}, {0.026, 0.02}}) {
    const launch::Bottleneck bottleneck = bottleneck_of(run_without_input_wait(reading, seconds_per_megabyte));
    EXPECT_EQ(bottleneck.kind, "communication") << reading;
    EXPECT_NEAR(bottleneck.share, 20.0 / 30, 0.01);
  }
}

TEST(Bottleneck, IsSharedCoresOnlyIfAnotherProgramHadThem) {
  launch::Measurement run = run_without_input_wait(0, 0.02);
  run.ranks[1].cores = {.wait = 0.4};
  EXPECT_EQ(bottleneck_of(run).kind, "communication");
  run.ranks[1].cores.other_load = 0.9;
  EXPECT_EQ(bottleneck_of(run).kind, "shared cores");
  EXPECT_EQ(bottleneck_of(run).host, "n1");
}

TEST(Bottleneck, IsTheBatchOnlyIfTheLinksAreSound) {
  for (const auto& [seconds_per_megabyte, kind] : {std::pair(0.0005, "small batch"), {0.01, "communication"}}) {
    launch::Measurement run = run_without_input_wait(0, seconds_per_megabyte);
    for (launch::RankProfile& rank : run.ranks) rank.seconds[StepPhase::optimizer] = 0.004;
    EXPECT_EQ(bottleneck_of(run).kind, kind);
  }
}

TEST(Bottleneck, SlowerComputationIsTheBatchOnlyIfThatHasShrunk) {
  std::mt19937 random(12);
  const launch::Measurement run = simulated_run(4, "none", 0, random);
  launch::ScalingEvidence evidence;
  evidence.lost[StepPhase::backward] = 0.3;
  const auto kind = [&] { return launch::find_bottleneck(run, std::span(&run, 1), evidence).kind; };
  EXPECT_EQ(kind(), "computation");
  evidence.batch_ratio = 0.25;
  EXPECT_EQ(kind(), "small batch");
  const launch::ResultRow weak{.median_run = &run, .lost = evidence.lost};  // It is as slow with the whole batch.
  evidence.weak = &weak;
  EXPECT_EQ(kind(), "computation");
}

TEST(Interval, CoversTheTrueEfficiencyIn95PercentOfStudies) {
  std::mt19937 random(13);
  std::normal_distribution<double> noise;
  int covered = 0;
  constexpr int trials = 2000;
  for (int trial = 0; trial < trials; ++trial) {
    launch::Study study{.batch_size = 1, .scalings = {"weak"}};
    for (const int ranks : {1, 2}) {
      launch::Point& point = study.points.emplace_back(launch::Point{{}, ranks, ranks});
      for (int repeat = 0; repeat < 3 + trial % 9; ++repeat) {
        launch::RankProfile rank{"host", 1};
        rank.seconds[StepPhase::backward] = (ranks == 1 ? 0.7 : 1) * std::exp(0.03 * ranks * noise(random));
        point.runs.emplace_back().ranks.assign(ranks, rank);
      }
    }
    const launch::Interval interval = launch::series_of(study)[0].rows[1].efficiency_interval.value();
    covered += interval.low <= 0.7 && interval.high >= 0.7 ? 1 : 0;
  }
  EXPECT_NEAR(covered, 0.955 * trials, 0.015 * trials);
}

TEST(Bottleneck, IgnoresOversubscribedPointsIfOthersRemain) {
  std::mt19937 random(11);
  launch::Study study = simulated_study({1, 2, 8}, "communication", 0, random);
  for (launch::Measurement& run : study.points[2].runs) run.is_oversubscribed = true;
  EXPECT_EQ(launch::StudyAnalysis(study).summaries.at(0).analysed_ranks, 2);
  EXPECT_THAT(launch::StudyAnalysis(study).warnings.at(0), Says("Oversubscribed: 1 point"));
  study.points.erase(study.points.begin() + 1);
  EXPECT_EQ(launch::StudyAnalysis(study).summaries.at(0).bottleneck.kind, "oversubscription");
}

}  // namespace
}  // namespace ringfuse::testing
