#include <ringfuse/comm/backends/mpi/launcher_mismatch.hpp>
#include <ringfuse/launch/setup/core_binding.hpp>
#include <ringfuse/launch/train/stop_signals.hpp>

#include "support/errors.hpp"

namespace ringfuse::testing {
namespace {

using comm::mpi::Environment;

Environment srun_environment(const char* rank, Environment more = {}) {
  more.insert({{"SLURM_STEP_NUM_TASKS", "4"}, {"SLURM_PROCID", rank}, {"SLURM_NTASKS", "4"}});
  return more;
}

TEST(LaunchChecks, AForeignLauncherIsNamedByItsFirstProcess) {
  const auto first = comm::mpi::find_launcher_mismatch(srun_environment("0"), "MPICH 4.2").value();
  EXPECT_TRUE(first.is_first);
  EXPECT_THAT(first.message, Says("srun started 4 processes", "MPICH 4.2", "--mpi=pmi2"));
  EXPECT_FALSE(comm::mpi::find_launcher_mismatch(srun_environment("3"), "MPICH 4.2").value().is_first);
  const Environment torchrun{{"TORCHELASTIC_RUN_ID", "x"}, {"WORLD_SIZE", "2"}, {"RANK", "0"}};
  EXPECT_THAT(comm::mpi::find_launcher_mismatch(srun_environment("1", torchrun), "").value().message,
              Says("torchrun started 2"));
}

TEST(LaunchChecks, OneRankOnPurposeIsNoMistake) {
  for (const Environment& environment :
       {Environment(), Environment{{"SLURM_NTASKS", "4"}, {"SLURM_PROCID", "0"}},  // A batch script without srun.
        Environment{{"WORLD_SIZE", "8"}}, srun_environment("0", {{"SLURM_PTY_PORT", "1"}}),
        srun_environment("0", {{"OMPI_COMM_WORLD_SIZE", "1"}})}) {
    EXPECT_FALSE(comm::mpi::find_launcher_mismatch(environment, "Open MPI v4.1.4"));
  }
}

TEST(LaunchChecks, PlainSrunGetsAdviceOnceAndOnlyForOpenMpi) {
  EXPECT_THAT(comm::mpi::advice_on_plain_srun(srun_environment("0"), "Open MPI v4.1.4"), Says("--mpi=pmix"));
  EXPECT_EQ(comm::mpi::advice_on_plain_srun(srun_environment("1"), "Open MPI v4.1.4"), "");
  EXPECT_EQ(comm::mpi::advice_on_plain_srun(srun_environment("0", {{"PMIX_RANK", "0"}}), "Open MPI v5.0.7"), "");
  EXPECT_EQ(comm::mpi::advice_on_plain_srun(srun_environment("0"), "MPICH 4.2"), "");
}

std::string warning_for(const std::vector<Cores>& ranks, int machine, bool slurm = false) {
  return launch::warning_about_cores("node7", ranks, machine, slurm);
}

TEST(LaunchChecks, BadBindingsGetTheirRemedy) {
  EXPECT_THAT(warning_for({{0}, {1}}, 32), Says("2 ranks are each bound", "32 cores of node7", "--bind-to none"));
  EXPECT_THAT(warning_for({{0}}, 32, true), Says("a rank is bound", "--cpus-per-task"));
  EXPECT_THAT(warning_for({{0}, {0}, {1, 2, 3}}, 4), Says("2 ranks share 1 of the 4 cores"));
  EXPECT_THAT(warning_for({{0, 1}, {0, 1}, {0, 1}}, 8), Says("3 ranks share 2 of the 8 cores"));
  EXPECT_THAT(warning_for({{0, 1}, {0, 1}, {0, 1}}, 2), Says("3 ranks share the 2 cores", "a rank for each core"));
}

TEST(LaunchChecks, GoodBindingsGetNoWarning) {
  EXPECT_EQ(warning_for({{0}, {1}}, 2), "");
  EXPECT_EQ(warning_for({{0}}, 1), "");
  EXPECT_EQ(warning_for({{0, 1}, {0, 1}}, 2), "");
  EXPECT_EQ(warning_for({{0, 1, 2, 3}, {4, 5, 6, 7}}, 64), "");
}

TEST(StoppingMargin, CoversTwoSavesThreeStepsAndAReserve) {
  EXPECT_DOUBLE_EQ(launch::stopping_margin(4 * 3600, 2, 30), 60 + 60 + 6);
  EXPECT_DOUBLE_EQ(launch::stopping_margin(100, 0, 0), 10);
}

}  // namespace
}  // namespace ringfuse::testing
