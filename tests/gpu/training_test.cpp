#include "gpu/gpu_job.hpp"
#include "support/errors.hpp"

namespace ringfuse::testing {
namespace {

struct Case {
  std::string name;
  int ranks;
  std::string flags;
  double tolerance;
};

class GpuTraining : public GpuJob {
 protected:
  Ended train_on_gpus(int ranks, const std::string& flags, const std::string& schedule) const {
    return run(on_gpus(ranks, job("--device cuda --share-gpus " + flags), schedule), scratch);
  }

  reference::Weights weights_in(const std::string& out) const {
    return read_weights(scratch / out / "model.safetensors");
  }

  double figure_in(const std::string& out, const std::string& name) const {
    const std::string summary = read_file(scratch / out / "summary.json");
    return std::stod(summary.substr(summary.find(':', summary.find(name)) + 1));
  }
};

class AgreesWithTheCpu : public GpuTraining, public ::testing::WithParamInterface<Case> {};

TEST_P(AgreesWithTheCpu, AndHasTheSameBitsInAnyOrder) {
  const auto& [name, ranks, flags, tolerance] = GetParam();
  const reference::Weights start = random_weights(name.substr(0, 3));
  write_weights(scratch / "start", start);
  const std::string common = "--init start --clip-norm 3 --model " + name.substr(0, 3) + " " + flags;
  const Ended on_cpu = run(mpirun(ranks, job(common + " --device cpu --transport mpi --out cpu")), scratch);
  ASSERT_EQ(on_cpu.status, 0) << on_cpu.errors;

  // Real GPUs ignore the emulator's schedule, so two runs are enough there.
  for (const std::string& schedule :
       words(std::getenv("RINGFUSE_TEST_GPUS") != nullptr ? "late eager" : "late eager 1")) {
    const Ended ended = train_on_gpus(ranks, std::string(common).append(" --out ").append(schedule), schedule);
    ASSERT_EQ(ended.status, 0) << ended.errors;
    EXPECT_THAT(ended.output,
                Says("device cuda", name.ends_with("nccl") ? "over NCCL" : (ranks > 1 ? "pinned memory" : "1 rank")));
    EXPECT_TRUE(read_file(scratch / schedule / "model.safetensors") == read_file(scratch / "late/model.safetensors"))
        << schedule;
  }
  EXPECT_LT(reference::update_error(start, weights_in("cpu"), weights_in("late")), tolerance);
  EXPECT_NEAR(figure_in("late", "test_loss"), figure_in("cpu", "test_loss"), tolerance / 10);
}

INSTANTIATE_TEST_SUITE_P(
    , AgreesWithTheCpu,
    ::testing::Values(Case{"cnn_1_fp16", 1, "", 5e-2}, Case{"cnn_1_fp32", 1, "--amp fp32 --accumulate 3", 1e-4},
                      Case{"cnn_2_fp16_nccl", 2, "--transport nccl", 5e-2},
                      Case{"cnn_3_fp16_nccl", 3, "--transport nccl --fusion-mib 0", 5e-2},
                      Case{"mlp_2_fp16_nccl", 2, "--transport nccl", 5e-2},
                      Case{"mlp_3_fp16_nccl", 3, "--transport nccl", 5e-2},
                      Case{"cnn_3_fp32_nccl", 3, "--transport nccl --amp fp32 --fusion-mib 0.01", 1e-4},
                      Case{"cnn_2_bf16_nccl", 2, "--transport nccl --amp bf16", 2e-1},
                      Case{"cnn_2_fp16_mpi", 2, "--transport mpi", 5e-2},
                      Case{"cnn_3_fp32_mpi", 3, "--transport mpi --amp fp32 --fusion-mib 0", 1e-4}),
    [](const auto& each) { return each.param.name; });

TEST_F(GpuTraining, SkipsTheStepsThatTheCpuSkips) {
  const std::string flags = "--transport mpi --loss-scale 1048576 --steps 12";
  ASSERT_EQ(run(mpirun(2, job(flags + " --device cpu --out cpu")), scratch).status, 0);
  const Ended ended = train_on_gpus(2, flags, "late");
  ASSERT_EQ(ended.status, 0) << ended.errors;
  EXPECT_TRUE(figure_in("cpu", "skipped_steps") > 0 && figure_in("cpu", "skipped_steps") < 12);
  EXPECT_EQ(figure_in("out", "skipped_steps"), figure_in("cpu", "skipped_steps"));
  EXPECT_NEAR(figure_in("out", "test_loss"), figure_in("cpu", "test_loss"), 5e-3);
}

TEST_F(GpuTraining, ResumesWithTheSameBitsAndOnTheCpu) {
  const std::string flags = "--transport nccl --optimizer adamw --lr 1e-3 --schedule constant --warmup-steps 0 ";
  ASSERT_EQ(train_on_gpus(2, flags + "--out whole --no-checkpoints", "eager").status, 0);
  // The copy for step 4's checkpoint runs beside step 5, and must not see its update.
  ASSERT_EQ(train_on_gpus(2, flags + "--steps 5 --checkpoint-every 4", "late").status, 0);
  fs::remove_all(scratch / "out/checkpoints/step-5");
  fs::copy(scratch / "out", scratch / "cpu", fs::copy_options::recursive);
  const reference::Weights start = weights_in("out/checkpoints/step-4");

  const Ended ended = train_on_gpus(2, flags, "1");
  EXPECT_THAT(ended.output, Says("resuming from", "4 of 7 steps")) << ended.errors;
  EXPECT_TRUE(read_file(scratch / "out/model.safetensors") == read_file(scratch / "whole/model.safetensors"));
  ASSERT_EQ(run(mpirun(1, job(flags + "--transport mpi --device cpu --out cpu")), scratch).status, 0);
  EXPECT_LT(reference::update_error(start, weights_in("whole"), weights_in("cpu")), 5e-2);
}

TEST_F(GpuTraining, TheBreakdownAndTheTimelineUseTheDevicesClock) {
  // The emulator ends a job that reads an event's time too soon.
  const Ended ended = train_on_gpus(2, "--transport nccl --timeline trace.json --timeline-steps 2-5", "late");
  ASSERT_EQ(ended.status, 0) << ended.errors;

  // Under the late schedule the device's clock starts at the host's first wait; only the eager one times it all.
  ASSERT_EQ(train_on_gpus(2, "--transport nccl --out eager", "eager").status, 0);
  double milliseconds = 0;
  for (const char* phase :
       {"input", "forward", "backward", "communication", "waiting", "optimizer", "checkpoint", "other"})
    milliseconds += figure_in("eager", '"' + std::string(phase) + '"');
  EXPECT_GT(figure_in("out", "backward"), 0);
  EXPECT_NEAR(7 * milliseconds / 1000, figure_in("eager", "\"seconds"), figure_in("eager", "\"seconds") / 2);
  EXPECT_THAT(read_file(scratch / "trace.json"),
              Says("collectives on the GPU", R"("pid":1,"tid":3)", "bucket waits", R"("step":5)"));
}

TEST_F(GpuTraining, NamesTheTensorThatDiverges) {
  const Ended ended = train_on_gpus(2, "--transport nccl --amp fp32 --lr 1e30", "late");
  EXPECT_EQ(ended.status, 1);
  EXPECT_THAT(ended.messages(), ::testing::ElementsAre(Says("diverged at step 2", "fc2.bias")));
}

}  // namespace
}  // namespace ringfuse::testing
