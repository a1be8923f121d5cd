#include "gpu/gpu_job.hpp"
#include "support/errors.hpp"

// Tests which GPU and which transport a rank gets, and the messages when that fails.

namespace ringfuse::testing {
namespace {

using ::testing::ElementsAre;

class Placement : public GpuJob {
 protected:
  static std::string message_of(const Ended& ended, int status = 2) {
    EXPECT_EQ(ended.status, status) << ended.errors;
    return ended.messages().size() == 1 ? ended.messages()[0] : "not one message: " + ended.errors;
  }

  Ended run_each(const std::vector<Words>& variables, const std::string& flags = "") const {
    return run(Words{"env"} + emulated() + mpirun_each(std::vector(variables.size(), job(flags)), variables), scratch);
  }
};

TEST_F(Placement, AutoTakesAGpuForEachRankAndNcclsRing) {
  const Ended ended = run_emulated(3, "");
  EXPECT_EQ(ended.status, 0) << ended.errors;
  EXPECT_THAT(ended.output, Says("device cuda (Emulated GPU, sm_90", "over NCCL 2.", "(Ring from 0.375 MiB)"));
  EXPECT_THAT(read_file(scratch / "out/summary.json"), Says(R"("device": "cuda")", R"("transport": "NCCL)"));
}

TEST_F(Placement, ARankThatIsShownOneGpuTakesThatOne) {
  const Ended ended = run_each({{"CUDA_VISIBLE_DEVICES=3"}, {"CUDA_VISIBLE_DEVICES=1"}});
  EXPECT_EQ(ended.status, 0) << ended.errors;
}

TEST_F(Placement, TwoRanksOnOneGpuAreRefusedAndBothNamed) {
  EXPECT_THAT(message_of(run_emulated(3, "", "RINGFUSE_EMULATOR_GPUS=2")),
              Says("rank 0 on ", "and rank 2 on ", "GPU-00000000-0000-0000-0000-000000000000", "--share-gpus"));
  EXPECT_THAT(
      message_of(run_each({{"CUDA_VISIBLE_DEVICES=0"}, {"CUDA_VISIBLE_DEVICES=0,2"}, {"CUDA_VISIBLE_DEVICES=2"}})),
      Says("rank 1 on ", "and rank 2 on ", "000000000002"));
}

TEST_F(Placement, RanksThatShareOnPurposeGoThroughPinnedMemory) {
  const Ended ended = run_emulated(2, "--share-gpus", "RINGFUSE_EMULATOR_GPUS=1");
  EXPECT_EQ(ended.status, 0) << ended.errors;
  EXPECT_THAT(ended.output, Says("through pinned memory"));
}

TEST_F(Placement, MigSlicesOfOneGpuGoThroughPinnedMemoryUnlessNcclWasAskedFor) {
  EXPECT_THAT(message_of(run_emulated(2, "--transport nccl", "RINGFUSE_EMULATOR_FAULT=mig")),
              Says("ranks 0 and 1", "MIG", "--transport mpi"));
  const Ended ended = run_emulated(2, "", "RINGFUSE_EMULATOR_FAULT=mig");
  EXPECT_EQ(ended.status, 0);
  EXPECT_THAT(ended.output, Says("through pinned memory"));
  EXPECT_THAT(lines_of(ended.errors), ElementsAre(Says("warning", "MIG", "host memory")));
}

TEST_F(Placement, AnOldNcclGetsBlockingCommunicators) {
  const Ended ended = run_emulated(2, "", "RINGFUSE_EMULATOR_NCCL=22304");
  EXPECT_EQ(ended.status, 0) << ended.errors;
  EXPECT_THAT(ended.output, Says("NCCL 2.23.4 (Ring"));
}

TEST_F(Placement, WithoutNcclAutoWarnsAndGoesOnButAskingForItFails) {
  const std::string variable = without("nccl");
  EXPECT_THAT(message_of(run_emulated(2, "--transport nccl", variable)), Says("built without NCCL"));
  const Ended ended = run_emulated(2, "", variable);
  EXPECT_EQ(ended.status, 0);
  EXPECT_THAT(lines_of(ended.errors), ElementsAre(Says("warning", "without NCCL", "host memory")));
}

TEST_F(Placement, OnlyConvolutionsNeedCudnn) {
  const std::string variable = without("cudnn");
  EXPECT_THAT(message_of(run_emulated(2, "", variable)), Says("built without cuDNN"));
  EXPECT_EQ(run_emulated(1, "--model mlp --steps 1", variable).status, 0);
}

TEST_F(Placement, AGpuThatCannotBeUsedIsNeverReplacedByTheCpu) {
  EXPECT_THAT(message_of(run_emulated(2, "", "RINGFUSE_EMULATOR_FAULT=busy")), Says("GPU 0", "busy", "nvidia-smi"));
  EXPECT_THAT(message_of(run_each({{}, {"RINGFUSE_EMULATOR_FAULT=busy"}})), Says("rank 1 on ", "GPU 1", "busy"));
  EXPECT_THAT(message_of(run_emulated(2, "--device cuda", "RINGFUSE_EMULATOR_FAULT=old-driver")),
              Says("driver", "11.4"));
  EXPECT_THAT(message_of(run_emulated(2, "--device cuda", "CUDA_VISIBLE_DEVICES=")),
              Says("--device cuda", "CUDA_VISIBLE_DEVICES is ''", "--device cpu"));
  EXPECT_THAT(message_of(run_emulated(1, "--amp bf16", "RINGFUSE_EMULATOR_FAULT=sm_75")),
              Says("bf16", "sm_75", "fp16"));
}

TEST_F(Placement, AllRanksHaveOneKindOfDevice) {
  const Words command = Words{"env"} + emulated() + mpirun_each({job(""), job("--device cpu")});
  EXPECT_THAT(message_of(run(command, scratch)), Says("--device", "has cuda", "rank 1 on ", "has cpu"));
  EXPECT_THAT(message_of(run_each({{}, {"NCCL_ALGO=Tree"}})), Says("NCCL", "(any algorithm)", "(Tree)"));
  EXPECT_THAT(message_of(run_emulated(2, "--device cpu --transport nccl")), Says("NCCL works only on GPUs"));
}

TEST_F(Placement, OutOfMemorySaysHowMuch) {
  const std::string flags = "--data synthetic --model mlp --steps 1 --global-batch 2048 --threads 1";
  EXPECT_THAT(message_of(run_emulated(1, flags, "RINGFUSE_EMULATOR_MIB=72"), 1),
              Says("out of GPU memory", "wanted 4.0 MiB", "MiB held", "of its 72 MiB free", "--accumulate"));
}

TEST_F(Placement, AFaultOfTheNetworkEndsTheJobWithAMessage) {
  for (const char* schedule : {"late", "eager"}) {
    fs::remove_all(scratch / "out");
    const Words variables{"RINGFUSE_EMULATOR_SCHEDULE=" + std::string(schedule), "RINGFUSE_EMULATOR_FAULT=link"};
    // The fault hits the 22nd all-reduce: the run's last, after two to warm up and two in each step. Even then the
    // corrupt weights must not be saved.
    EXPECT_THAT(message_of(run_each({variables, variables}, "--steps 10"), 1), Says("NCCL failed", "network error"));
    EXPECT_FALSE(fs::exists(scratch / "out/model.safetensors"));
  }
  fs::remove_all(scratch / "out");
  EXPECT_THAT(message_of(run_each({{}, {"RINGFUSE_EMULATOR_FAULT=link"}}, "--steps 50"), 1),
              Says("rank 1 on ", "NCCL failed"));
}

}  // namespace
}  // namespace ringfuse::testing
