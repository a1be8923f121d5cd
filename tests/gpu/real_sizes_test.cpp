#include "gpu/gpu_job.hpp"
#include "support/answers.hpp"
#include "support/errors.hpp"

// The libraries choose other kernels for large tensors. Those sizes need a real GPU, and the GPU check asks for them
// with RINGFUSE_TEST_REAL_SIZES; without it the same runs are made small.

namespace ringfuse::testing {
namespace {

class RealSizes : public GpuJob {
 protected:
  static std::string sized(const std::string& real, const std::string& small) {
    return std::getenv("RINGFUSE_TEST_REAL_SIZES") != nullptr ? real : small;
  }

  /// The first step's loss and the norm of its gradient.
  std::pair<double, double> first_step(const std::string& flags) const {
    fs::remove_all(scratch / "out");
    const Words arguments = words("train --data synthetic --steps 1 --no-checkpoints --threads 4 --out out " + flags);
    const Ended ended = run(on_gpus(1, arguments, "late"), scratch);
    EXPECT_EQ(ended.status, 0) << ended.errors;
    return {logged(scratch / "out", "loss").at(0), logged(scratch / "out", "grad_norm").at(0)};
  }

  void expect_alike(const std::string& job, const std::string& first, const std::string& second,
                    double tolerance) const {
    const auto [loss, norm] = first_step(job + " " + first);
    const auto [other_loss, other_norm] = first_step(job + " " + second);
    EXPECT_NEAR(loss / other_loss, 1, tolerance / 10);
    EXPECT_NEAR(norm / other_norm, 1, tolerance);
  }
};

TEST_F(RealSizes, Gpt2AgreesWithTheCpuAndItsAttentionIsFused) {
  for (const std::string dropout : {"0", "0.1"}) {
    expect_alike("--model gpt2 --batch-size 1 --dropout " + dropout +
                     sized("", " --depth 1 --width 96 --seq-len 16 --vocabulary 301"),
                 "--device cpu --amp fp32", "--device cuda --amp bf16", 2e-2);
    EXPECT_THAT(read_file(scratch / "out/summary.json"), ::testing::HasSubstr(R"("attention": "fused by)"));
  }
}

TEST_F(RealSizes, ResNet50AgreesWithTheCpu) {
  expect_alike("--model resnet50 --batch-size 16 --loss-scale 16 " + sized("", "--width 8 --image-size 96"),
               "--device cuda --amp fp16", "--device cpu --amp fp32", 5e-2);
}

TEST_F(RealSizes, LlamaAgreesWithTheCpu) {
  expect_alike("--model llama --batch-size 1 " +
                   sized("--depth 4 --width 576 --heads 9 --kv-heads 3 --vocabulary 49152 --seq-len 2048",
                         "--depth 1 --seq-len 16"),
               "--device cpu --amp fp32", "--device cuda --amp bf16", 2e-2);
  EXPECT_THAT(read_file(scratch / "out/summary.json"), ::testing::HasSubstr(R"("attention": "fused by)"));
}

TEST_F(RealSizes, VitAgreesWithTheCpu) {
  expect_alike(
      "--model vit --batch-size 4 " + sized("--width 768 --heads 12 --patch-size 16 --image-size 224", "--depth 2"),
      "--device cpu --amp fp32", "--device cuda --amp bf16", 2e-2);
}

TEST_F(RealSizes, UnetAgreesWithTheCpu) {
  expect_alike(
      "--model unet --batch-size 2 " + sized("--width 64 --image-size 128", "--depth 2 --width 4 --image-size 13"),
      "--device cpu --amp fp32", "--device cuda --amp bf16", 2e-2);
  expect_alike(
      "--model unet --batch-size 2 " + sized("--sample-shape 30x32x32", "--depth 1 --width 2 --sample-shape 3x4x5"),
      "--device cpu --amp fp32", "--device cuda --amp bf16", 2e-2);
}

// At this size attention is split into chunks too, and the half batches are split differently.
TEST_F(RealSizes, LogitsPastTwoToThe31AgreeWithTheirHalves) {
  expect_alike("--model gpt2 --depth 1 --dropout 0.1 --device cuda --amp bf16 --batch-size 44 " +
                   sized("", "--width 96 --seq-len 2 --vocabulary 301"),
               "--accumulate 1", "--accumulate 2", 1e-3);
}

}  // namespace
}  // namespace ringfuse::testing
