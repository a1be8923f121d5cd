#include "gpu/gpu_job.hpp"
#include "support/answers.hpp"
#include "support/errors.hpp"

// Tests which GPU kernels a job uses, fused or not, and what it tells the user about them.

namespace ringfuse::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;

class Paths : public GpuJob {
 protected:
  Ended run_gpt(const std::string& flags, const std::string& variables = "") const {
    fs::remove_all(scratch / "out");
    const Words arguments = words(
        "train --model gpt-tiny --depth 1 --width 32 --heads 2 --seq-len 16 --data synthetic --steps 3 "
        "--global-batch 4 --loss-scale 16 --out out " +
        flags);
    const Ended ended = run(Words{"env"} + emulated() + words(variables) + mpirun(2, arguments), scratch);
    EXPECT_EQ(ended.status, 0) << ended.errors;
    return ended;
  }

  /// It calls no rank slow, since other tests share the machine.
  Ended run_doctor(const std::vector<Words>& variables) const {
    return run(Words{"env"} + emulated() +
                   mpirun_each(std::vector(variables.size(), words("doctor --slow-below 0")), variables),
               scratch);
  }
};

TEST_F(Paths, ARunSaysWhetherAttentionIsFused) {
  const Ended fused = run_gpt("");
  EXPECT_THAT(fused.output, Says("attn   fused by cuDNN 9."));
  EXPECT_THAT(fused.errors, Not(HasSubstr("attention")));
  EXPECT_THAT(read_file(scratch / "out/summary.json"), Says(R"("attention": "fused by cuDNN)"));
  const double loss = summarized(scratch / "out", "test_loss");

  const std::vector<std::pair<std::string, std::string>> causes{{without("attention"), "without cuDNN's frontend"},
                                                                {"RINGFUSE_EMULATOR_FAULT=sm_75", "sm_75"},
                                                                {"RINGFUSE_EMULATOR_FAULT=plans", "emulated error"}};
  for (const auto& [variable, cause] : causes) {
    EXPECT_THAT(run_gpt("", variable).errors, Says("warning: attention is not fused", cause, "slower"));
    EXPECT_THAT(read_file(scratch / "out/summary.json"), Says(R"("attention": "not fused)"));
    EXPECT_NEAR(summarized(scratch / "out", "test_loss"), loss, 1e-3);
  }
  EXPECT_THAT(run_gpt("--heads 8").errors, Says("not fused", "8 heads of size 4"));
  EXPECT_THAT(run_gpt("--amp fp32").output, Says("attn   not fused", "fp16 and bf16"));
}

TEST_F(Paths, AConvolutionWithoutAnyPlanIsNamed) {
  EXPECT_THAT(run_emulated(1, "", "RINGFUSE_EMULATOR_FAULT=plans").messages(),
              ElementsAre(Says("cannot convolve [10, 8, 8, 4] in fp16", "--accumulate")));
}

TEST_F(Paths, ACudnnThatHasDroppedTheGpuIsRefusedBeforeTraining) {
  const Ended ended = run_emulated(2, "", "RINGFUSE_EMULATOR_FAULT=sm_70");
  EXPECT_EQ(ended.status, 2);
  EXPECT_THAT(ended.messages(), ElementsAre(Says("does not run on", "sm_70", "cuDNN 9.10")));
  EXPECT_FALSE(fs::exists(scratch / "out"));
}

TEST_F(Paths, TheDoctorComparesEachGpuWithTheCpu) {
  const Ended ended = run_doctor({{"RINGFUSE_EMULATOR_TRACE=doctor"}, {}});
  EXPECT_EQ(ended.status, 0) << ended.errors;
  EXPECT_THAT(ended.output, Says("agree with the CPU", "attention   fused by cuDNN", "healthy"));

  // The doctor has launched every kernel that the models launch.
  const std::string checked = read_file(scratch / "doctor");
  for (const std::string flags :
       {"--model cnn --optimizer lars", "--model resnet18 --width 8", "--model mlp --dropout 0.1",
        "--model gpt-tiny --depth 1 --seq-len 8 --data synthetic --dropout 0.1",
        "--model lstm --width 16 --seq-len 4 --data synthetic --optimizer lamb",
        "--model llama --depth 1 --data synthetic", "--model vit --depth 1",
        "--model unet --depth 1 --image-size 9 --data synthetic"}) {
    fs::remove_all(scratch / "out");
    ASSERT_EQ(run_emulated(1, "--steps 1 " + flags, "RINGFUSE_EMULATOR_TRACE=job RINGFUSE_EMULATOR_DRY=1").status, 0);
    for (const std::string& line : lines_of(read_file(scratch / "job"))) {
      if (!line.starts_with("kernel\t")) continue;
      const std::size_t start = line.find("ringfuse::");
      const std::string kernel = line.substr(start, line.find('\t', start) - start + 1);
      ASSERT_NE(checked.find(kernel), std::string::npos) << kernel << " under " << flags;
    }
  }
}

TEST_F(Paths, TheDoctorBlamesNoGpuForAMissingLibrary) {
  const Ended ended = run_doctor({{without("cudnn")}});
  EXPECT_EQ(ended.status, 3) << ended.errors;
  EXPECT_THAT(ended.output, Says("agree with the CPU", "convolution was not checked", "built without cuDNN"));
}

TEST_F(Paths, TheDoctorNamesTheGpuAndTheKernelThatAreWrong) {
  const Ended ended = run_doctor({{}, {"RINGFUSE_EMULATOR_BROKEN=LayerNormGradient"}});
  EXPECT_EQ(ended.status, 1);
  EXPECT_THAT(ended.messages(),
              ElementsAre(Says("GPU 1 (Emulated GPU, GPU-0", "rank 1 on ", "layer norm in fp16 (gradient 1")));
  EXPECT_THAT(ended.errors, Not(::testing::AnyOf(HasSubstr("GPU 0"), HasSubstr("batch norm"))));
}

}  // namespace
}  // namespace ringfuse::testing
