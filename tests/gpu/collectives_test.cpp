#include "gpu/gpu_job.hpp"
#include "support/errors.hpp"

namespace ringfuse::testing {
namespace {

struct CollectiveCase {
  int ranks;
  std::string transport;
  std::string schedule;
};

class GpuCollectives : public GpuJob, public ::testing::WithParamInterface<CollectiveCase> {};

TEST_P(GpuCollectives, Conform) {
  const auto& [ranks, transport, schedule] = GetParam();
  for (const char* check : {"Conform", "ReduceAGroup"}) {
    const Ended ended = run(on_gpus(ranks, {check, "auto", transport}, schedule, "ranks"), scratch);
    EXPECT_EQ(ended.status, 0) << ended.output << ended.errors;
    EXPECT_THAT(ended.output, Says(transport == "nccl" ? "over NCCL" : "through pinned memory"));
  }
}

INSTANTIATE_TEST_SUITE_P(, GpuCollectives,
                         ::testing::Values(CollectiveCase{1, "nccl", "late"}, CollectiveCase{2, "nccl", "late"},
                                           CollectiveCase{3, "nccl", "1"}, CollectiveCase{2, "mpi", "late"},
                                           CollectiveCase{3, "mpi", "2"}),
                         [](const auto& each) {
                           return each.param.transport + '_' + std::to_string(each.param.ranks);
                         });

TEST_F(GpuJob, TheCInterfaceSynchronizesWithTheCallersStreamBothWays) {
  for (const char* transport : {"nccl", "mpi"}) {
    for (const std::string schedule : {"late", "3"}) {
      const Words environment = Words{"env", "RINGFUSE_EMULATOR_SCHEDULE=" + schedule} + emulated();
      const Ended ended = run(environment + mpirun(2, {transport}, "c_streams"), scratch);
      EXPECT_EQ(ended.output, "5000 are right\n5000 are right\n") << transport << ": " << ended.errors;
    }
  }
}

TEST_F(GpuJob, TheModuleOfAnEngineOnlyBuildServesTheCInterfaceButNotTheCommand) {
  const Words environment =
      Words{"env"} + emulated() + Words{"RINGFUSE_MODULE_PATH=" RINGFUSE_EMULATED_MODULES "/engine"};
  for (const char* transport : {"nccl", "mpi"}) {
    const Ended ended = run(environment + mpirun(2, {transport}, "c_streams"), scratch);
    EXPECT_EQ(ended.output, "5000 are right\n5000 are right\n") << transport << ": " << ended.errors;
  }
  const Ended refused = run(environment + mpirun(1, job("--device cuda")), scratch);
  EXPECT_EQ(refused.status, 2);
  EXPECT_THAT(refused.errors, Says("engine/ringfuse-cuda.so", "engine-only build", "from one build"));
}

TEST_F(GpuJob, TheCInterfaceSaysWhyTheBuildLacksNcclOrCuda) {
  const Words command = Words{"env"} + emulated() + Words{without("nccl")} + mpirun(2, {"auto"}, "c_streams");
  write_file(scratch / "modules/ringfuse-nccl.missing", "no nccl.h. Set NCCL_ROOT\n");
  const Ended ended = run(command, scratch);
  EXPECT_EQ(ended.output, "5000 are right\n5000 are right\n");
  EXPECT_THAT(lines_of(ended.errors),
              ::testing::ElementsAre(Says("warning", "without NCCL: no nccl.h. Set NCCL_ROOT", "host memory")));

  fs::remove(scratch / "modules/ringfuse-cuda.so");
  write_file(scratch / "modules/ringfuse-cuda.missing", "no nvcc. Set CUDAToolkit_ROOT\n");
  EXPECT_THAT(run(command, scratch).errors, Says("built without CUDA: no nvcc. Set CUDAToolkit_ROOT"));
}

TEST_F(GpuJob, TheCInterfaceDoesWithoutNcclWhereRanksShareAGpu) {
  const Words environment = words("env RINGFUSE_EMULATOR_GPUS=1") + emulated();
  const Ended ended = run(environment + mpirun(2, {"auto"}, "c_streams"), scratch);
  EXPECT_EQ(ended.output, "5000 are right\n5000 are right\n");
  EXPECT_THAT(lines_of(ended.errors), ::testing::ElementsAre(Says("warning", "ranks 0 and 1 share a GPU")));
  EXPECT_THAT(run(environment + mpirun(2, {"nccl"}, "c_streams"), scratch).errors,
              Says("ranks 0 and 1 share a GPU", "RINGFUSE_TRANSPORT=mpi", "RINGFUSE_GPU_MPI"));
}

TEST_F(GpuJob, BothBenchmarksCheckTheirResults) {
  for (const char* bench :
       {"exchange --workload tiny", "exchange --workload tiny --path named", "collectives --max-bytes 64K"}) {
    const Words arguments =
        words(std::string("bench ") + bench + " --seconds 0 --device cuda --share-gpus --transport nccl");
    const Ended ended = run(on_gpus(2, arguments, "late"), scratch);
    EXPECT_EQ(ended.status, 0) << ended.errors;
    EXPECT_THAT(ended.output, Says("device cuda", "over NCCL", "checked"));
  }
}

TEST_F(GpuJob, ACollectiveThatNeverEndsOnTheDeviceEndsTheJob) {
  const Ended ended = run_emulated(2, "--steps 50 --stall-timeout " + std::to_string(short_stall_timeout),
                                   "RINGFUSE_EMULATOR_FAULT=hang");
  EXPECT_EQ(ended.status, 1);
  EXPECT_THAT(ended.messages(), ::testing::ElementsAre(Says("all ranks are ready for", "the devices")));
}

}  // namespace
}  // namespace ringfuse::testing
