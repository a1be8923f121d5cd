#include <numeric>

#include "gpu/gpu_job.hpp"
#include "support/answers.hpp"
#include "support/errors.hpp"

namespace ringfuse::testing {
namespace {

/// Each tensor's error relative to its update. Some updates are only a few fp32 ulps, so one ulp is allowed for.
std::vector<double> update_errors(const reference::Weights& start, const reference::Weights& expected,
                                  const reference::Weights& actual) {
  std::vector<double> errors;
  for (const auto& [name, before] : start) {
    const double storage = 0x1p-23 * distance(before, Array(before.shape));
    const double error = distance(actual.at(name), expected.at(name));
    errors.push_back(error <= storage ? 0 : (error - storage) / distance(before, expected.at(name)));
  }
  return errors;
}

struct ModelCase {
  std::string answer;
  int ranks;
  std::string amp;
  std::string flags;
  double tolerance;
};

class GpuModels : public GpuJob, public ::testing::WithParamInterface<ModelCase> {};

TEST_P(GpuModels, AgreeWithTheCpuAndWithPyTorch) {
  const auto& [name, ranks, amp, flags, tolerance] = GetParam();
  const Answer answer(name, scratch);
  Words job = answer.arguments("--loss-scale 16 --amp " + amp + " " + flags);
  for (const char* adamw_flag : {"--beta1", "--beta2", "--epsilon"}) {
    const auto found = std::ranges::find(job, adamw_flag);
    if (found != job.end() && flags.starts_with("--optimizer sgd")) job.erase(found, found + 2);
  }
  ASSERT_EQ(run(mpirun(ranks, job + words("--device cpu --out cpu")), scratch).status, 0);
  for (const std::string schedule : {"late", "1"}) {
    const Ended ended =
        run(on_gpus(ranks, job + words("--device cuda --share-gpus --transport nccl --out " + schedule), schedule),
            scratch);
    ASSERT_EQ(ended.status, 0) << ended.errors;
  }
  EXPECT_TRUE(read_file(scratch / "late/model.safetensors") == read_file(scratch / "1/model.safetensors"));
  EXPECT_EQ(summarized(scratch / "late", "skipped_steps"), 0);
  EXPECT_NEAR(summarized(scratch / "late", "test_loss") / summarized(scratch / "cpu", "test_loss"), 1, tolerance / 10);
  const auto weights_in = [&](const char* out) { return read_weights(scratch / out / "model.safetensors"); };
  EXPECT_LT(std::ranges::max(update_errors(answer.start(), weights_in("cpu"), weights_in("late"))), tolerance);
  if (flags.empty() && amp == "fp32") {
    EXPECT_TRUE(answer.has_the_weights_of(scratch / "late", tolerance));
  }
}

INSTANTIATE_TEST_SUITE_P(
    , GpuModels,
    ::testing::Values(ModelCase{"resnet20", 3, "fp32", "", 2e-2}, ModelCase{"resnet18", 1, "fp32", "", 2e-2},
                      ModelCase{"resnet50", 1, "fp32", "", 2e-2}, ModelCase{"gpt_adamw", 1, "fp32", "", 2e-3},
                      ModelCase{"gpt_lamb", 2, "fp32", "", 2e-3},
                      ModelCase{"gpt_adamw", 2, "fp16", "--optimizer sgd --lr 0.1 --dropout 0.1 --gradient-ranges",
                                2e-2},
                      ModelCase{"gpt_adamw", 1, "bf16", "--optimizer sgd --lr 0.1 --opt-level O2", 1e-1},
                      ModelCase{"lstm_lars", 1, "fp32", "", 2e-3}, ModelCase{"lstm_nesterov", 2, "fp16", "", 2e-2}),
    [](const auto& each) { return each.param.answer + "_" + std::to_string(each.param.ranks) + "_" + each.param.amp; });

// Rounding flips ReLUs, so two 16-bit runs differ from each other as much as from fp32.
TEST_F(GpuJob, AResNetIn16BitsIsAsNearToFp32AsOnTheCpu) {
  const Answer answer("resnet20", scratch);
  const auto weights_of = [&](const std::string& device, const std::string& amp) {
    const Words job = answer.arguments("--loss-scale 16 --lr 1e-3 --amp " + amp + " --device " + device) +
                      words("--share-gpus --out " + device + amp);
    EXPECT_EQ(run(on_gpus(2, job, "late"), scratch).status, 0);
    return read_weights(scratch / (device + amp) / "model.safetensors");
  };
  const reference::Weights exact = weights_of("cpu", "fp32");
  const auto error_of = [&](const std::string& device, const std::string& amp) {
    const std::vector<double> errors = update_errors(answer.start(), exact, weights_of(device, amp));
    return std::reduce(errors.begin(), errors.end()) / static_cast<double>(errors.size());
  };
  const double on_cpu = error_of("cpu", "fp16");
  EXPECT_LT(on_cpu, 0.15);
  EXPECT_LT(error_of("cuda", "fp16"), 1.5 * on_cpu);
  EXPECT_LT(error_of("cuda", "bf16"), 1.5 * error_of("cpu", "bf16"));
}

TEST_F(GpuJob, Tf32IsUsedOnlyOnRequest) {
  for (const std::string model : {"mlp", "cnn"}) {
    const auto first_loss = [&](const std::string& flags, const std::string& out) {
      const Words arguments =
          job("--amp fp32 --steps 1 --global-batch 22 --model " + model) + words(flags) + Words{"--out", model + out};
      EXPECT_EQ(run(on_gpus(1, arguments, "late"), scratch).status, 0);
      return logged(scratch / (model + out), "loss").at(0);
    };
    const double exact = first_loss(" --device cpu", "cpu");
    EXPECT_NEAR(first_loss(" --device cuda", "fp32"), exact, 2e-6);
    const double rounded = first_loss(" --device cuda --tf32", "tf32");
    EXPECT_NEAR(rounded, exact, 5e-3);
    // A real library may choose not to use TF32.
    EXPECT_TRUE(std::abs(rounded - exact) > 2e-6 || std::getenv("RINGFUSE_TEST_GPUS") != nullptr);
  }
}

}  // namespace
}  // namespace ringfuse::testing
