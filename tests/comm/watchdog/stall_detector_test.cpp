#include <algorithm>
#include <cmath>
#include <random>

#include <ringfuse/comm/watchdog/stall_detector.hpp>

#include "support/errors.hpp"

// Jobs of simulated ranks on a simulated clock.

namespace ringfuse::testing {
namespace {

using comm::Awaited;
using ::testing::ElementsAre;
using ::testing::IsEmpty;

constexpr double timeout = 12;

struct MonitoredRank {
  comm::StallDetector detector;
  comm::StallDetector::LocalState local{{.step = 7, .phase = "backward"}};
  std::vector<comm::Message> inbox{};
  std::optional<std::string> missing{};
  bool progresses = true;
  bool is_frozen = false;
  double since_last_beat = 0;
  std::size_t bytes = 0;
};

class MonitoredJob {
 public:
  explicit MonitoredJob(int size, double limit = timeout, const comm::StallWarnings& warning = {}) {
    ranks.reserve(size);
    for (int rank = 0; rank < size; ++rank) {
      const auto name = [](int each) { return "rank " + std::to_string(each) + " on host"; };
      ranks.push_back({{{rank, size}, name, limit, warning}});
    }
    run(2);
  }

  /// Makes all ranks stop and wait for a bucket.
  void stop() {
    for (MonitoredRank& rank : ranks) {
      rank.progresses = false;
      rank.local.activity.awaited = Awaited{Awaited::Kind::bucket, 21, {}, "the bucket"};
    }
  }

  MonitoredRank& lag(int index) {
    stop();
    ranks[index].local.activity.awaited.reset();
    ranks[index].missing = "the gradient of fc.weight";
    return ranks[index];
  }

  /// Returns the time of the first error, if there is one.
  std::optional<double> run(double seconds) {
    const double period = ranks[0].detector.period();
    std::optional<double> first;
    for (int tick = 1; tick * period <= seconds; ++tick) {
      for (int index = 0; index < std::ssize(ranks); ++index) beat(index, period);
      if (!first && !errors.empty()) first = tick * period;
    }
    return first;
  }

  std::vector<MonitoredRank> ranks;
  std::vector<std::string> warnings;
  std::vector<std::string> errors;
  int silent_exits = 0;

 private:
  void beat(int index, double period) {
    MonitoredRank& rank = ranks[index];
    rank.since_last_beat += period;
    if (rank.is_frozen) return;
    rank.local.activity.progress += rank.progresses ? 1 : 0;
    rank.local.find_missing = [&](const Awaited& /*awaited*/) { return rank.missing; };
    std::vector<comm::Message> outgoing;
    const auto [warning, error, culprit] =
        rank.detector.beat(std::exchange(rank.since_last_beat, 0), rank.local, std::exchange(rank.inbox, {}), outgoing);
    for (const comm::Message& message : outgoing) {
      ranks[message.rank].inbox.push_back({index, message.bytes});
      rank.bytes += message.bytes.size();
    }
    if (warning) warnings.push_back(*warning);
    if (error && !error->empty()) errors.push_back(*error);
    if (error && error->empty()) ++silent_exits;
    rank.is_frozen = error.has_value();
  }
};

TEST(StallDetector, AnyFrozenRankIsNamedOnceAndBlamesNobodyWhenItWakes) {
  for (const int size : {2, 3, 9, 80}) {
    const int stride = size > 9 ? 9 : 1;
    for (int frozen = 0; frozen < size; frozen += stride) {
      MonitoredJob job(size);
      job.stop();
      job.ranks[frozen].is_frozen = true;
      EXPECT_NEAR(job.run(timeout + 1).value_or(0), timeout, 0.6);
      job.ranks[frozen].is_frozen = false;
      job.run(2 * timeout);
      const std::string name = "rank " + std::to_string(frozen) + " on host";
      EXPECT_THAT(job.warnings, ElementsAre(Says("nothing has been heard from " + name)));
      EXPECT_THAT(job.errors, ElementsAre(Says(name + " is silent", "in backward, at step 7")));
      EXPECT_EQ(job.silent_exits, size - 1);  // If the abort does not reach them, all end by themselves.
    }
  }
}

TEST(StallDetector, AFrozenHostWithTheRootAndItsChildrenIsNoticed) {
  MonitoredJob job(40);
  job.stop();
  for (int rank = 0; rank < 16; ++rank) job.ranks[rank].is_frozen = true;
  EXPECT_LT(job.run(2 * timeout).value_or(99), timeout + 4);
  EXPECT_THAT(job.errors, ::testing::Each(::testing::ContainsRegex("^rank [1-4] on host is silent")));
}

TEST(StallDetector, ARankThatNeverSubmittedIsNamedWithTheTensor) {
  for (const auto& [size, straggler] : {std::pair(2, 0), {2, 1}, {100, 99}, {4096, 4000}}) {
    MonitoredJob job(size);
    job.lag(straggler).local.activity.phase = "the input";
    EXPECT_NEAR(job.run(timeout + 4).value_or(0), timeout + 1.5, 1.5);
    const auto says =
        Says("rank " + std::to_string(straggler) + " on host is alive but never submitted the gradient of fc.weight",
             "in the input");
    EXPECT_THAT(job.warnings, ElementsAre(says));
    EXPECT_THAT(job.errors, ElementsAre(says));
  }
}

TEST(StallDetector, AnyRankCanAllowLongerWaits) {
  MonitoredJob job(100);
  job.lag(5);
  job.ranks[90].local.activity.longest_wait = 3 * timeout;
  EXPECT_NEAR(job.run(4 * timeout).value_or(0), 3 * timeout + 1.5, 1.5);
  EXPECT_THAT(job.warnings, ElementsAre(Says("rank 5 on host is alive", "ends after 36 s")));
}

TEST(StallDetector, OfSeveralStragglersTheOneThatWaitsForNothingIsNamed) {
  MonitoredJob job(20);
  job.lag(17);
  job.ranks[3].missing = "the gradient of fc.bias";
  job.run(2 * timeout);
  EXPECT_THAT(job.errors, ElementsAre(Says("rank 17 on host is alive", "1 more rank")));
}

TEST(StallDetector, WhenAllAreReadyItIsTheNetworkOrTheDeviceEvenIfTheySpin) {
  for (const int size : {1, 2, 100}) {
    MonitoredJob job(size);
    job.stop();
    for (MonitoredRank& rank : job.ranks) rank.local.is_computing = true;
    EXPECT_TRUE(job.run(timeout + 3));
    EXPECT_THAT(job.errors, ElementsAre(Says("all ranks are ready for the bucket", "network and the devices")));
  }
}

TEST(StallDetector, ASlowRankALongEvaluationAndALongSaveAreNoStalls) {
  for (int kind = 0; kind < 3; ++kind) {
    MonitoredJob job(12);
    MonitoredRank& rank = job.lag(11);
    rank.local.is_computing = kind == 0;
    rank.progresses = kind == 1;
    rank.local.activity.is_in_long_phase = kind == 2;
    job.run(4 * timeout);
    EXPECT_THAT(job.warnings, IsEmpty());
    EXPECT_THAT(job.errors, IsEmpty());

    // Yet nothing hangs in silence: an endless loop is ended, and an endless save is warned of.
    job.run(20 * timeout);
    EXPECT_EQ(job.errors.size(), kind == 0 ? 1 : 0);
    EXPECT_EQ(job.warnings.empty(), kind == 1);
  }
}

TEST(StallDetector, ARankWithOccasionalIoHasNoDeadlineUntilItsIoStops) {
  MonitoredJob job(12);
  MonitoredRank& rank = job.lag(11);
  for (int burst = 0; burst < 30; ++burst) {
    rank.local.is_doing_io = true;
    job.run(2);
    rank.local.is_doing_io = false;
    job.run(timeout / 4);
  }
  EXPECT_THAT(job.warnings, ElementsAre(Says("The job keeps waiting")));
  EXPECT_THAT(job.errors, IsEmpty());
  job.ranks[3].local.is_doing_io = true;  // Nobody waits for this one.
  EXPECT_TRUE(job.run(timeout));
  EXPECT_THAT(job.errors, ElementsAre(Says("rank 11 on host is alive but never submitted")));
}

TEST(StallDetector, WithoutATimeoutItWarnsAfterTheChosenTimeAndEndsNothing) {
  for (const bool is_computing : {false, true}) {
    MonitoredJob job(3, HUGE_VAL, {.after = 20, .setting = "PATIENCE"});
    job.lag(2).local.is_computing = is_computing;
    job.run(is_computing ? 195 : 15);
    EXPECT_THAT(job.warnings, IsEmpty());
    job.run(15);
    EXPECT_THAT(job.warnings, ElementsAre(Says("rank 2 on host is alive but never submitted", "PATIENCE")));
    EXPECT_FALSE(job.run(5000));
  }
}

TEST(StallDetector, AJobThatWaitsForNothingMayIdle) {
  MonitoredJob job(5);
  for (MonitoredRank& rank : job.ranks) rank.progresses = false;
  EXPECT_FALSE(job.run(20 * timeout));
}

TEST(StallDetector, AJobThatShouldMoveIsEndedIfAllHangByThemselvesButNotIfTheyCompute) {
  for (const int size : {1, 12}) {
    MonitoredJob job(size);
    job.stop();
    for (MonitoredRank& rank : job.ranks) rank.local.activity.awaited = Awaited{Awaited::Kind::own_work};
    job.ranks.back().local.is_computing = true;
    EXPECT_FALSE(job.run(3 * timeout));
    job.ranks.back().local.is_computing = false;
    EXPECT_TRUE(job.run(timeout + 2));
    EXPECT_THAT(job.errors, ElementsAre(Says("none has moved on", "rank 0 on host is in backward, at step 7")));
  }
}

TEST(StallDetector, SuspendingTheWholeJobIsNoStall) {
  MonitoredJob job(20);
  std::mt19937 random;
  for (int round = 0; round < 5; ++round) {
    job.stop();
    for (const bool freezes : {true, false}) {
      for (int wave = 3; wave > 0; --wave, job.run(0.5)) {
        for (MonitoredRank& rank : job.ranks) rank.is_frozen = random() % wave == 0 ? freezes : rank.is_frozen;
      }
      if (freezes) job.run(100 * timeout);
    }
    for (MonitoredRank& rank : job.ranks) rank.progresses = true;
    job.run(3);
  }
  EXPECT_THAT(job.warnings, IsEmpty());
  EXPECT_THAT(job.errors, IsEmpty());
}

TEST(StallDetector, ARankThatShutsDownCleanlyIsNotReported) {
  MonitoredJob job(3);
  std::vector<comm::Message> last_heartbeats;
  job.ranks[0].detector.leave(last_heartbeats);
  job.ranks[0].is_frozen = true;
  for (const comm::Message& message : last_heartbeats) job.ranks[message.rank].inbox.push_back({0, message.bytes});
  EXPECT_FALSE(job.run(3 * timeout));
}

TEST(StallDetector, ARankThatIsHeldInsideMpiBlamesNoNeighbour) {
  MonitoredJob job(2);
  comm::StallDetector::Result result;
  for (int tick = 0; tick < 100 && !result.error; ++tick) result = job.ranks[1].detector.skip_beat(0.5);
  EXPECT_THAT(result.error.value_or(""), Says("rank 1 on host has been held inside MPI"));
}

TEST(StallDetector, On4096RanksHeartbeatsCostNoRankMoreThanOn32) {
  const auto heaviest = [](int size) {
    const MonitoredJob job(size);
    return std::ranges::max_element(job.ranks, {}, &MonitoredRank::bytes)->bytes;
  };
  EXPECT_EQ(heaviest(4096), heaviest(32));
}

}  // namespace
}  // namespace ringfuse::testing
