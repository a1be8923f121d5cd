#include <ringfuse/launch/tools/run/rank_monitor.hpp>

#include "support/errors.hpp"

namespace ringfuse::testing {
namespace {

using launch::supervisor::Failure;
using launch::supervisor::Outcome;
using Names = std::set<std::string>;

/// Ranks 0 and 1 are on host a, and rank 2 on b. The heartbeat timeout is 10 s.
class RankMonitor : public ::testing::Test {
 protected:
  RankMonitor() {
    for (const int rank : {0, 1, 2}) monitor.connect(rank, rank < 2 ? "a.cluster" : "10.0.0.2");
  }

  void hear(const std::vector<int>& ranks, const std::string& line) {
    for (const int rank : ranks) monitor.receive(rank, launch::supervisor::Message(line));
    monitor.check();
  }

  void pass(int seconds, const std::vector<int>& alive, const std::vector<int>& stopped = {}) {
    for (int second = 0; second < seconds; ++second) {
      monitor.advance(1);
      for (const int rank : stopped) monitor.receive(rank, launch::supervisor::Message("stopped"));
      hear(alive, "alive");
    }
  }

  /// The ranks obey the order to kill, and that ends the start.
  Outcome kill(const std::vector<int>& ranks) {
    EXPECT_TRUE(monitor.wants_kill());
    hear(ranks, "killing");
    EXPECT_FALSE(monitor.is_over());
    hear(ranks, "exit 137");
    return monitor.outcome();
  }

  static Failure failure_of(const Outcome& outcome) { return outcome.failure.value_or(Failure{.cause = "none"}); }

  launch::supervisor::RankMonitor monitor{{{"a", 2}, {"b", 1}}, 2, 10, 100};
};

TEST_F(RankMonitor, LetsOneRankWorkOnAfterTheOthers) {
  hear({1, 2}, "exit 75");
  pass(1000, {0});
  EXPECT_FALSE(monitor.is_over() || monitor.wants_kill());
  hear({0}, "exit 0");
  EXPECT_TRUE(monitor.is_over());
  EXPECT_EQ(monitor.outcome().status, 75);
  EXPECT_FALSE(monitor.outcome().failure);
}

TEST_F(RankMonitor, BlamesTheRankThatWasKilledAndNotTheOneThatMissedIt) {
  hear({0}, "exit 1");
  pass(1, {1, 2});
  EXPECT_FALSE(monitor.wants_kill());
  hear({2}, "exit 139");
  const Outcome outcome = kill({1});
  EXPECT_EQ(failure_of(outcome).cause, "rank 2 on b was killed by SIGSEGV");
  EXPECT_EQ(outcome.doubtful_hosts, Names());
}

TEST_F(RankMonitor, GivesUpASilentHostWithoutWaitingForIt) {
  pass(9, {0, 1});
  EXPECT_FALSE(monitor.wants_kill());
  pass(1, {0, 1});
  EXPECT_EQ(kill({0, 1}).lost_hosts, Names{"b"});
  EXPECT_TRUE(monitor.is_over());
}

TEST_F(RankMonitor, KeepsTheHostOfAFrozenRank) {
  pass(8, {0, 1}, {2});
  pass(1, {0, 1, 2});
  pass(9, {0, 1}, {2});
  EXPECT_FALSE(monitor.wants_kill());
  pass(1, {0, 1}, {2});
  const Outcome outcome = kill({0, 1, 2});
  EXPECT_EQ(failure_of(outcome).cause, "rank 2 on b has been stopped for 10 s");
  EXPECT_EQ(outcome.lost_hosts, Names());
}

TEST_F(RankMonitor, NamesALinkThatHasWorkedAndIsDown) {
  hear({0, 1}, "address 10.0.0.1");
  hear({2}, "address 10.0.0.2");
  hear({0, 1, 2}, "address 172.17.0.1");
  for (const char* harmless : {"unanswered 99000 192.0.2.1", "unanswered 99000 172.17.0.1", "unanswered 99000 10.0.0.1",
                               "unconnected 99000 10.0.0.2", "unanswered 9999 10.0.0.2"}) {
    hear({1}, harmless);
    EXPECT_FALSE(monitor.wants_kill()) << harmless;
  }
  hear({2}, "unanswered 10000 10.0.0.1");
  const Outcome outcome = kill({0, 1, 2});
  EXPECT_EQ(failure_of(outcome).cause, "the link between a and b has been down for 10 s");
  EXPECT_EQ(outcome.dead_links, (std::set<launch::supervisor::Link>{{"a", "b"}}));
  EXPECT_EQ(outcome.lost_hosts, Names());
}

TEST_F(RankMonitor, ForgetsALinkThatHasComeBack) {
  hear({2}, "address 10.0.0.2");
  hear({0}, "unanswered 9000 10.0.0.2");
  pass(6, {0, 1, 2});
  hear({1}, "exit 137");
  EXPECT_TRUE(kill({0, 2}).dead_links.empty());
}

TEST_F(RankMonitor, CountsAConnectionThatNeverOpensToAHostThatHasLostALink) {
  monitor.suspect({"b"});
  hear({2}, "address 10.0.0.2");
  hear({0}, "unconnected 10000 10.0.0.2");
  EXPECT_EQ(failure_of(kill({0, 1, 2})).kind, Failure::Kind::link_lost);
}

TEST_F(RankMonitor, IgnoresSuchAConnectionOnceTheRanksAreTraining) {
  monitor.suspect({"b"});
  hear({2}, "address 10.0.0.2");
  hear({0}, "training 1");
  hear({0}, "unconnected 10000 10.0.0.2");
  EXPECT_FALSE(monitor.wants_kill());
}

TEST_F(RankMonitor, DoubtsAHostThatDoesNotAnswerTheKill) {
  hear({0}, "abort 1");
  hear({0}, "exit 1");
  kill({1});
  EXPECT_FALSE(monitor.is_over());
  pass(3, {});
  EXPECT_TRUE(monitor.is_over());
  EXPECT_EQ(monitor.outcome().doubtful_hosts, Names{"b"});
}

TEST_F(RankMonitor, WaitsForARankThatDiesSlowlyButNotForEver) {
  hear({0}, "stall 2");
  hear({2}, "killing");
  EXPECT_EQ(failure_of(kill({0, 1})).cause, "rank 2 on b stalled the job");
  pass(50, {2});
  EXPECT_FALSE(monitor.is_over());
  pass(20, {2});
  EXPECT_TRUE(monitor.is_over());
  EXPECT_EQ(monitor.outcome().lost_hosts, Names{"b"});
}

TEST_F(RankMonitor, TellsAHostThatShutsDownFromAJobThatIsCancelled) {
  hear({2}, "terminated");
  hear({0, 1, 2}, "exit 75");
  EXPECT_EQ(failure_of(monitor.outcome()).kind, Failure::Kind::host_lost);
  EXPECT_EQ(monitor.outcome().lost_hosts, Names{"b"});
  hear({0, 1}, "terminated");
  EXPECT_TRUE(monitor.outcome().was_terminated);
  EXPECT_FALSE(monitor.outcome().failure);
}

TEST_F(RankMonitor, TakesTheLaunchersStatusAfterAnAbortOfMpi) {
  for (const int rank : {0, 1, 2}) monitor.disconnect(rank);
  monitor.launcher_has_ended(2);
  monitor.check();
  EXPECT_TRUE(monitor.is_over());
  EXPECT_EQ(failure_of(monitor.outcome()).kind, Failure::Kind::error);
  EXPECT_EQ(failure_of(monitor.outcome()).status, 2);
}

}  // namespace
}  // namespace ringfuse::testing
