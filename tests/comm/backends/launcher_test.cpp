#include <gtest/gtest.h>

#include <ringfuse/comm/backends/mpi/launcher.hpp>

namespace ringfuse::comm::mpi {
namespace {

Daemon prted(const std::string& launch, std::vector<std::string> jobs) {
  return {"prted", {"prted", "--prtemca", "ess_base_nspace", launch + "@0"}, std::move(jobs)};
}

Daemon orted(std::vector<std::string> jobs) {
  return {"orted", {"orted", "-mca", "ess_base_jobid", "1154809856"}, std::move(jobs)};
}

TEST(LauncherDaemon, IsOursIfMpirunStartedItForThisJob) {
  EXPECT_TRUE(is_dedicated_to(orted({"1154809857", "1154809857"}), "1154809857"));
  EXPECT_TRUE(is_dedicated_to(prted("prterun-n1-77", {"prterun-n1-77@1"}), "prterun-n1-77@1"));
}

TEST(LauncherDaemon, OfAPersistentMachineIsNotOursEvenWithOneJob) {
  EXPECT_FALSE(is_dedicated_to(prted("prte-n1-77", {"prte-n1-77@1"}), "prte-n1-77@1"));
  EXPECT_FALSE(is_dedicated_to(orted({"1154809858"}), "1154809858"));
}

TEST(LauncherDaemon, IsNotOursWithAnotherJobOrWithoutProof) {
  EXPECT_FALSE(is_dedicated_to(orted({"1154809857", "1154809858"}), "1154809857"));
  EXPECT_FALSE(is_dedicated_to(orted({"65537"}), "65537"));
  EXPECT_FALSE(is_dedicated_to(prted("prterun-n1-78", {"prterun-n1-77@1"}), "prterun-n1-77@1"));
  EXPECT_FALSE(is_dedicated_to({"prted", {"prted", ""}, {}}, ""));
  EXPECT_FALSE(is_dedicated_to({"bash", {"bash", "prterun-n1-77@0"}, {}}, "prterun-n1-77@1"));
}

}  // namespace
}  // namespace ringfuse::comm::mpi
