#include <csignal>
#include <thread>

#include "support/errors.hpp"
#include "support/job.hpp"

// Jobs across the hosts of cluster/testbed.sh.

namespace ringfuse::testing {
namespace {

using ::testing::ElementsAre;

/// mpirun and the agent that it starts both set the agent's process group, and mpirun warns if it comes second.
Words without_setpgid_warning(const std::string& errors) {
  Words lines = lines_of(errors);
  std::erase_if(lines, [](const std::string& line) { return line.find("Warning: setpgid(") != std::string::npos; });
  return lines;
}

class Testbed : public ::testing::Test {
 protected:
  void SetUp() override {
    const Ended made = run(bed("up", "3"), scratch);
    if (made.status == 77) GTEST_SKIP() << made.errors;
    ASSERT_EQ(made.status, 0) << made.errors;
    is_up_ = true;
  }

  void TearDown() override {
    if (!is_up_) return;
    EXPECT_EQ(run(bed("down"), scratch).status, 0);
    EXPECT_FALSE(fs::exists(scratch / "bed"));
  }

  static Words bed(const std::string& verb, const std::string& rest = "") {
    return Words{RINGFUSE_SOURCE_DIR "/cluster/testbed.sh", verb, "bed"} + words(rest);
  }

  void change(const std::string& verb, const std::string& rest = "") const {
    const Ended ended = run(bed(verb, rest), scratch);
    ASSERT_EQ(ended.status, 0) << ended.errors;
  }

  static Words across(const std::string& hosts, const Words& program) {
    return bed("on", "tb0") + words("mpirun -x ASAN_OPTIONS -x OMP_NUM_THREADS -H " + hosts) + program;
  }

  Running start_training(const std::string& flags = "") {
    // The watchdog, and not the agents, is to notice.
    const Words supervisor = bare(words("run -H tb1,tb2,tb3 --max-restarts 0 --heartbeat-timeout 600 --"));
    Running job(bed("on", "tb0") + supervisor + bare(endless_training(flags)), scratch);
    job.wait_for_lines(scratch / "out/metrics.jsonl", 3);
    return job;
  }

  /// Waits up to two minutes for the hosts' processes to end, since a host that is cut off must notice that by itself.
  std::string processes_left() const {
    std::string left = "not asked";
    for (int attempt = 0; attempt < 600 && !left.empty(); ++attempt) {
      std::this_thread::sleep_for(std::chrono::milliseconds(attempt > 0 ? 200 : 0));
      left = run(bed("processes"), scratch).output;
    }
    return left;
  }

  Scratch scratch;

 private:
  bool is_up_ = false;
};

TEST_F(Testbed, CollectivesConformOnUnevenHosts) {
  for (const auto& [hosts, transport] : {std::pair("tb1:3,tb2:1", "shared memory and MPI"),
                                         {"tb1:2,tb2:3,tb3:2 --map-by node", "shared memory and MPI"},
                                         {"tb1,tb2,tb3", "over MPI (ring)"}}) {
    const Ended ended = run(across(hosts, bare({"Conform"}, "ranks")), scratch);
    EXPECT_EQ(ended.status, 0) << ended.output << ended.errors;
    EXPECT_THAT(ended.output, Says(transport));
  }
}

TEST_F(Testbed, AFullDevShmOnOneHostTurnsSharedMemoryOffWithANote) {
  change("on", "tb2 mount -o remount,size=64k /dev/shm");
  const Ended ended = run(
      across("tb1:2,tb2:2 --mca btl self,tcp", bare(words("bench exchange --workload tiny --seconds 0 --device cpu"))),
      scratch);
  EXPECT_EQ(ended.status, 0) << ended.errors;
  EXPECT_THAT(ended.output, Says("4 ranks on 2 nodes", "/dev/shm has no room", "checked"));
  EXPECT_EQ(run(bed("on", "tb2 ls /dev/shm"), scratch).output, "");
}

TEST_F(Testbed, ASlowLinkIsNoStall) {
  // The gradients have 30 Mbit, so their all-reduce alone takes longer than the timeout.
  change("shape", std::to_string(24 / short_stall_timeout) + "mbit");
  const Words job = words("train --model mlp --data synthetic --device cpu --steps 1 --batch-size 2 --out out");
  const Words timeout{"--stall-timeout", std::to_string(short_stall_timeout)};
  const Ended ended = run(across("tb1,tb2", bare(job + timeout)), scratch);
  EXPECT_EQ(ended.status, 0);
  EXPECT_EQ(without_setpgid_warning(ended.errors), Words());
}

TEST_F(Testbed, AHostThatIsCutOffIsNamedAndNothingIsLeft) {
  Running job = start_training();
  change("cut", "tb3");
  const Ended ended = job.finish();
  EXPECT_NE(ended.status, 0);
  EXPECT_THAT(ended.messages(), ElementsAre(Says("rank 2 on tb3 is silent")));
  EXPECT_EQ(processes_left(), "");
}

TEST_F(Testbed, ALinkThatIsCutBetweenTwoLiveHostsIsBlamedOnTheNetwork) {
  Running job = start_training();
  change("cut", "tb2 tb3");
  const Ended ended = job.finish();
  EXPECT_EQ(ended.status, 1);
  EXPECT_THAT(ended.messages(), ElementsAre(Says("all ranks are ready for ", "Check the network")));
  EXPECT_EQ(processes_left(), "");
}

TEST_F(Testbed, ACutThatHealsInTimeDoesNoHarm) {
  Running job = start_training("--stall-timeout 300");
  change("cut", "tb2");
  std::this_thread::sleep_for(std::chrono::seconds(1));
  const std::size_t steps = lines_of(read_file(scratch / "out/metrics.jsonl")).size();
  change("heal");
  job.wait_for_lines(scratch / "out/metrics.jsonl", steps + 5);
  EXPECT_EQ(without_setpgid_warning(job.errors()), Words());
}

TEST_F(Testbed, AKilledRankEndsTheJobAndNothingIsLeft) {
  Running job = start_training();
  std::vector<int> processes;
  for (const std::string& id : words(run(bed("processes"), scratch).output)) processes.push_back(std::stoi(id));
  kill(ranks_among(processes).at(2), SIGKILL);
  EXPECT_NE(job.finish().status, 0);
  EXPECT_EQ(processes_left(), "");
}

TEST_F(Testbed, RefusesBadUsage) {
  for (const auto& [command, says] : {std::pair(bed("up", "2"), "exists"),
                                      {bed("on", "tb9 true"), "tb0 tb1 tb2 tb3"},
                                      {bed("shape", "fast"), "1gbit"},
                                      {bed("cut", "tb1 ;"), "no host"},
                                      {bed("cut", "switch"), "no host"},
                                      {bed("cut", "tb1 tb1"), "itself"},
                                      {bed("jump"), "Usage"}}) {
    const Ended ended = run(command, scratch);
    EXPECT_EQ(ended.status, 2);
    EXPECT_THAT(ended.errors, Says(says));
  }
}

}  // namespace
}  // namespace ringfuse::testing
