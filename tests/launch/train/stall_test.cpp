#include <csignal>
#include <thread>

#include "support/errors.hpp"
#include "support/job.hpp"

namespace ringfuse::testing {
namespace {

using ::testing::ElementsAre;

class Stall : public ::testing::Test {
 protected:
  Running start(int ranks, const std::string& flags = "") {
    Running job(mpirun(ranks, endless_training(flags)), scratch);
    job.wait_for_lines(scratch / "out/metrics.jsonl", 3);
    return job;
  }

  Scratch scratch;
};

class Frozen : public Stall, public ::testing::WithParamInterface<std::pair<int, std::string>> {};

TEST_P(Frozen, RankIsWarnedOfAndThenNamed) {
  const auto& [rank, algorithm] = GetParam();
  Running job = start(3, "--algorithm " + algorithm);
  const std::vector<int> processes = job.ranks();
  kill(processes.at(rank), SIGSTOP);
  const Ended ended = job.finish();
  const std::string name = "rank " + std::to_string(rank) + " on ";
  EXPECT_EQ(ended.status, 1);
  EXPECT_THAT(ended.errors, Says("warning: nothing has been heard from " + name));
  EXPECT_THAT(ended.messages(), ElementsAre(::testing::ContainsRegex(name + "[^ ]+ is silent.*when it was in ")));
  EXPECT_TRUE(have_ended(processes));
}

INSTANTIATE_TEST_SUITE_P(, Frozen, ::testing::Values(std::pair(0, "auto"), std::pair(1, "ring"), std::pair(2, "mpi")),
                         [](const auto& each) { return each.param.second; });

TEST_F(Stall, ARankThatFreezesWithItsShardIsNamed) {
  Running job = start(3, "--zero 3 --checkpoint-every 2");
  const std::vector<int> processes = job.ranks();
  kill(processes[1], SIGSTOP);
  const Ended ended = job.finish();
  EXPECT_EQ(ended.status, 1);
  EXPECT_THAT(ended.messages(), ElementsAre(::testing::ContainsRegex("rank 1 on [^ ]+ is silent")));
  EXPECT_TRUE(have_ended(processes));
}

TEST_F(Stall, SuspendingTheWholeJobForLongerThanTheTimeoutIsNoStall) {
  Running job = start(3);
  for (const int process : job.ranks()) kill(process, SIGSTOP);
  std::this_thread::sleep_for(std::chrono::seconds(short_stall_timeout + 1));
  for (const int process : job.ranks()) kill(process, SIGCONT);
  std::this_thread::sleep_for(std::chrono::seconds(1));  // A false report would come within a few heartbeats.
  job.wait_for_lines(scratch / "out/metrics.jsonl", lines_of(read_file(scratch / "out/metrics.jsonl")).size() + 20);
  EXPECT_EQ(job.errors(), "");
}

TEST_F(Stall, AKilledRankEndsTheJob) {
  Running job = start(3);
  const std::vector<int> processes = job.ranks();
  kill(processes[1], SIGKILL);
  EXPECT_NE(job.finish().status, 0);
  EXPECT_TRUE(have_ended(processes));
}

TEST_F(Stall, ARankThatNeverSubmitsEndsTheJob) {
  const Ended ended = run(mpirun(3, {"Stall"}, "ranks"), scratch);
  EXPECT_EQ(ended.status, 1);
  EXPECT_THAT(ended.errors,
              ::testing::ContainsRegex("rank 1 on [^ ]+ is alive but never submitted the all-reduce 'loss'"));
}

TEST_F(Stall, RanksMustAgreeOnTheTimeoutAndTheAlgorithm) {
  for (const auto& [flag, value] : {std::pair("--stall-timeout", "0"), {"--algorithm", "mpi"}}) {
    const Ended ended = run(mpirun_each({endless_training(""), endless_training("") + Words{flag, value}}), scratch);
    EXPECT_EQ(ended.status, 2);
    EXPECT_THAT(ended.messages(), ElementsAre(Says(flag, "rank 1 on ", std::string("has ") + value)));
  }
}

}  // namespace
}  // namespace ringfuse::testing
