#include <cmath>

#include <ringfuse/core/io/safetensors.hpp>

#include "support/answers.hpp"
#include "support/errors.hpp"

namespace ringfuse::testing {
namespace {

using ::testing::ElementsAre;

class Models : public ::testing::Test {
 protected:
  /// Runs a job that must succeed, and returns its output and errors.
  std::string finish(int ranks, const Words& arguments, const std::string& out = "out") const {
    const Ended ended = run(mpirun(ranks, arguments + words("--device cpu --out " + out)), scratch);
    EXPECT_EQ(ended.status, 0) << ended.errors;
    return ended.output + ended.errors;
  }

  std::string error_of(const Words& arguments, int status = 2) const {
    const Ended ended = run(mpirun(2, arguments + words("--device cpu --out refused")), scratch);
    EXPECT_EQ(ended.status, status) << ended.errors;
    EXPECT_FALSE(fs::exists(scratch / (status == 2 ? "refused" : "refused/model.safetensors")));
    return ended.messages().size() == 1 ? ended.messages()[0] : "not one message";
  }

  reference::Weights weights_in(const std::string& out) const {
    return read_weights(scratch / out / "model.safetensors");
  }

  Scratch scratch;
};

struct ModelCase {
  std::string answer;
  int ranks;
  std::string flags;
  double tolerance;
};

class PyTorchsAnswer : public Models, public ::testing::WithParamInterface<ModelCase> {};

// The last step has two samples, so with three ranks one has none.
TEST_P(PyTorchsAnswer, OnAnyNumberOfRanks) {
  const auto& [name, ranks, flags, tolerance] = GetParam();
  const Answer answer(name, scratch);
  finish(ranks, answer.arguments(flags));
  EXPECT_LT(answer.loss_error(scratch / "out"), tolerance / 10);
  EXPECT_TRUE(answer.has_the_weights_of(scratch / "out", tolerance));
}

INSTANTIATE_TEST_SUITE_P(
    , PyTorchsAnswer,
    ::testing::Values(ModelCase{"resnet20", 1, "--threads 2", 2e-2}, ModelCase{"resnet20", 3, "--fusion-mib 0", 2e-2},
                      ModelCase{"resnet18", 3, "", 2e-2}, ModelCase{"resnet50", 2, "", 2e-2},
                      ModelCase{"resnet18_frozen", 3, "", 2e-2}, ModelCase{"gpt_adamw", 1, "", 2e-3},
                      ModelCase{"gpt_adamw", 3, "--accumulate 2", 2e-3}, ModelCase{"gpt_lamb", 2, "", 2e-3},
                      ModelCase{"lstm_nesterov", 3, "--accumulate 3", 2e-3},
                      ModelCase{"lstm_nesterov", 2, "--amp fp16", 2e-2}, ModelCase{"lstm_lars", 1, "--wire fp16", 2e-3},
                      ModelCase{"lstm_lars", 2, "--amp bf16", 1e-1}),
    [](const auto& each) { return each.param.answer + "_" + std::to_string(each.param.ranks); });

TEST_F(Models, DropoutDependsOnTheSeedAndNotOnTheRanks) {
  for (const std::string name : {"gpt_adamw", "lstm_nesterov"}) {
    const Answer answer(name, scratch);
    finish(1, answer.arguments("--dropout 0.3"), name + "1");
    finish(3, answer.arguments("--dropout 0.3 --accumulate 2"), name + "3");
    finish(1, answer.arguments("--dropout 0.3 --seed 1"), name + "other");
    EXPECT_LT(reference::update_error(answer.start(), weights_in(name + "1"), weights_in(name + "3")), 2e-3);
    EXPECT_GT(reference::update_error(answer.start(), weights_in(name + "1"), weights_in(name + "other")), 0.1);
  }
}

TEST_F(Models, EvalRepeatsTheValidationLossOfTrainingWithoutDropoutOrSmoothing) {
  const Answer answer("gpt_adamw", scratch);
  finish(2, answer.arguments("--dropout 0.5"));
  finish(3, words("eval --model gpt-tiny --data samples --seq-len 21 --init out/model.safetensors --amp fp32"),
         "score");
  EXPECT_NEAR(summarized(scratch / "score", "test_loss"), summarized(scratch / "out", "test_loss"), 1e-5);
  EXPECT_EQ(summarized(scratch / "score", "test_samples"), 2);
}

TEST_F(Models, WithoutSyncBnTheRanksStatisticsAreWeightedByTheirSamples) {
  const Answer answer("resnet20", scratch);
  const std::string job =
      "train --model resnet20 --data samples --init start --amp fp32 --steps 1 --no-shuffle --global-batch ";
  for (const std::string batch : {"7", "2"}) {
    finish(1, words(job + batch), "one" + batch);
    finish(3, words(job + batch), "three" + batch);
    // The first layer's mean is linear in the samples, so the weighted mean over the ranks is that of one process.
    EXPECT_TRUE(rounds_from(weights_in("three" + batch).at("bn1.running_mean"),
                            weights_in("one" + batch).at("bn1.running_mean"), DType::fp32));
  }
  finish(1, words("eval --model resnet20 --data samples --init three7/model.safetensors --amp fp32"), "score");
  EXPECT_NEAR(summarized(scratch / "score", "test_loss") / summarized(scratch / "three7", "test_loss"), 1, 1e-5);
  const io::SafetensorsFile saved(scratch / "three7/model.safetensors");
  EXPECT_TRUE(saved.entries().at("bn1.num_batches_tracked").type == "I64" &&
              saved.count("bn1.num_batches_tracked") == 1);
}

TEST_F(Models, SyncBnTakesMicroBatchesThatSomeRanksHaveNoSamplesFor) {
  const Answer answer("resnet20", scratch);
  // The ranks have 3, 3 and 2 samples in the first two steps, and 1, 1 and none in the last.
  finish(3, answer.arguments("--accumulate 4"));
  EXPECT_EQ(io::SafetensorsFile(scratch / "out/model.safetensors").count("bn1.num_batches_tracked"), 3 + 3 + 1);
  const Words job = answer.arguments("--device cpu --out unlike --accumulate");
  EXPECT_THAT(run(mpirun_each({job + Words{"1"}, job + Words{"2"}}), scratch).messages(),
              ElementsAre(Says("--accumulate", "batch norm")));
}

TEST_F(Models, ANewClassifierOnFrozenLayersAndGreyImages) {
  const Answer answer("resnet18", scratch);
  write_idx_part(scratch / "grey", "train", 22, 1);
  const std::string job = "train --model resnet18 --data grey --init start --steps 2 --classes 7 --fusion-mib 0 ";
  EXPECT_THAT(error_of(words(job)), Says("fc.weight", "[4, 32]", "[7, 32]", "--new-classifier"));
  EXPECT_THAT(finish(2, words(job + "--new-classifier --train-only fc")),
              Says("frozen", "grey images", " in 2 buckets"));
  for (const auto& [name, values] : weights_in("out")) {
    if (name.starts_with("fc.")) {
      EXPECT_EQ(values.shape[0], 7);
    } else if (name != "conv1.weight") {
      EXPECT_EQ(values.values, answer.start().at(name).values) << name;
    }
  }
  EXPECT_THAT(error_of(words(job + "--new-classifier --freeze layer")),
              Says("no layer layer", "conv1, bn1, layer1, layer2"));
  EXPECT_THAT(error_of(words(job + "--new-classifier --freeze conv1,bn1,layer1,layer2,layer3,layer4,fc")),
              Says("nothing to train"));
}

TEST_F(Models, EachOptLevelAndOverrideChangesOnlyTheRounding) {
  const Answer answer("gpt_adamw", scratch);
  std::vector<std::string> weights;
  for (const std::string flags : {"--opt-level O0", "--amp fp16 --opt-level O1", "--amp fp16 --opt-level O2",
                                  "--amp fp16 --autocast linear=fp32,gelu=half", "--amp bf16 --opt-level O2"}) {
    const std::string out = std::to_string(weights.size());
    finish(1, answer.arguments(flags), out);
    EXPECT_LT(answer.loss_error(scratch / out), flags.find("bf16") != std::string::npos ? 4e-3 : 5e-4) << flags;
    weights.push_back(read_file(scratch / out / "model.safetensors"));
    EXPECT_EQ(std::ranges::count(weights, weights.back()), 1) << flags;
  }
  EXPECT_THAT(logged(scratch / "4", "loss_scale"), ::testing::Each(1));

  finish(1, answer.arguments("--amp fp16 --autocast linear=fp32,attention=fp32,layer_norm=inputs"), "wide");
  EXPECT_EQ(logged(scratch / "wide", "loss")[0], logged(scratch / "0", "loss")[0]);
}

TEST_F(Models, O3HasNeitherMasterWeightsNorALossScale) {
  const Answer answer("lstm_nesterov", scratch);
  finish(2, answer.arguments("--amp fp16 --opt-level O3"));
  EXPECT_THAT(logged(scratch / "out", "loss_scale"), ElementsAre(1, 1, 1));
  EXPECT_LT(answer.loss_error(scratch / "out"), 1e-3);
  for (const auto& [name, array] : weights_in("out")) {
    EXPECT_TRUE(std::ranges::all_of(array.values, [](double value) { return round_to(DType::fp16, value) == value; }))
        << name;
  }
}

TEST_F(Models, AStaticLossScaleStaysAndOneTooHighEndsTheRun) {
  const Answer answer("lstm_nesterov", scratch);
  finish(2, answer.arguments("--amp fp16 --static-loss-scale 128"));
  EXPECT_THAT(logged(scratch / "out", "loss_scale"), ElementsAre(128, 128, 128));
  EXPECT_TRUE(answer.has_the_weights_of(scratch / "out", 2e-2));
  EXPECT_THAT(error_of(answer.arguments("--amp fp16 --static-loss-scale 1e10 --epochs 9"), 1),
              Says("steps 1 to 20", "static loss scale of 1e+10", "head.bias"));
}

TEST_F(Models, TheRangeTableShowsWhatALossScaleSaves) {
  const Answer answer("lstm_nesterov", scratch);
  const auto line_at = [&](const std::string& scale, int status = 0) {
    const Words job = answer.arguments("--wire fp16 --gradient-ranges --device cpu --static-loss-scale " + scale);
    const Ended ended = run(mpirun(2, job + Words{"--out", scale}), scratch);
    EXPECT_EQ(ended.status, status) << ended.errors;
    EXPECT_THAT(ended.output, Says("underflow", "near_overflow", "lstm.weight_hh_l1"));
    return lines_of(read_file(scratch / scale / "gradient_ranges.jsonl")).back();
  };
  // Each of the 256 classes' biases has a gradient of 1e-4 to 1, on 2 ranks in 3 steps.
  EXPECT_THAT(line_at("1e-9"), Says(R"("tensor":"head.bias","values":1536,"zero":0.0,"underflow":1.0,)"));
  EXPECT_THAT(line_at("4096"), Says(R"("underflow":0.0,"subnormal":0.0,"normal":1.0,)"));
  EXPECT_THAT(line_at("1e12", 1), Says(R"("overflow":1.0)"));
}

TEST_F(Models, TheLearningRateScalesWithTheBatchOnRequest) {
  const Answer answer("lstm_nesterov", scratch);
  EXPECT_THAT(finish(2, answer.arguments("--lr 4 --lr-base-batch 32")),
              Says("--lr 4 for 32 samples, scaled to 1 for 8"));
  EXPECT_TRUE(answer.has_the_weights_of(scratch / "out", 2e-3));
}

TEST_F(Models, TheLogHasTheFlopsAndThePeakThatWasAssumed) {
  const std::string job =
      "train --model gpt-tiny --data synthetic --depth 2 --width 32 --seq-len 16 --steps 2 --batch-size 3 ";
  const std::string output = finish(2, words(job + "--peak-tflops 0.5 --tf32"));
  EXPECT_THAT(output, Says("500 GFLOP/s assumed for each rank", "FLOP/s (", "% of peak)", "--tf32 has no effect"));
  const auto figure = [&](const char* name) { return summarized(scratch / "out", name); };
  // FLOPs per token: 6 per matrix weight, and in each layer 12 times the width for each of the 8.5 keys that it sees.
  EXPECT_NEAR(figure("flops_per_s") / figure("tokens_per_s"), 6 * (2 * 12 * 32 * 32 + 256 * 32) + 2 * 12 * 8.5 * 32, 1);
  // The summary rounds samples_per_s to three decimals.
  EXPECT_NEAR(figure("tokens_per_s") / 16, figure("samples_per_s"), 1e-3 + 1e-5 * figure("samples_per_s"));
  EXPECT_NEAR(figure("flops_per_s") / figure("utilisation"), 1e12, 1e6);
  EXPECT_THAT(finish(1, words(job), "unknown"), ::testing::AllOf(Says("FLOP/s"), ::testing::Not(Says("peak"))));
}

TEST_F(Models, AnotherRunIsToldApartByAFlagThatOnlyOneHas) {
  const Answer answer("lstm_nesterov", scratch);
  finish(1, answer.arguments("--dropout 0.1"));
  EXPECT_THAT(run(bare(answer.arguments("--device cpu --out out")), scratch).messages(),
              ElementsAre(Says("--dropout is 0.1, not unset")));
}

TEST_F(Models, BatchNormMakesRanksAndMicroBatchesPartOfTheRun) {
  const Answer answer("resnet20", scratch);
  const std::string job = "train --model resnet20 --data samples --width 2 --steps 1 --device cpu --out out";
  finish(1, words(job));
  EXPECT_THAT(run(mpirun(2, words(job)), scratch).messages(), ElementsAre(Says("rank count", "is 1, not 2")));
  EXPECT_THAT(run(bare(words(job + " --accumulate 2")), scratch).messages(), ElementsAre(Says("--accumulate")));
}

TEST_F(Models, SettingsThatMisleadGetAWarning) {
  const Answer answer("gpt_adamw", scratch);
  const std::string job = "train --model gpt-tiny --data samples --seq-len 21 --init start --steps 1 ";
  EXPECT_THAT(finish(1, words(job + "--heads 3 --momentum 0.5 --new-classifier --freeze wte --static-loss-scale 0.01")),
              Says("(depth 2, width 24, heads 3, context 32)", "--momentum has no effect with adamw", "stay random",
                   "unlikely classes to zero. Pass --loss-scale 0.5,"));
  EXPECT_THAT(finish(1, words(job + "--heads 3 --freeze wte"), "sound"), ::testing::Not(Says("warning")));
}

TEST_F(Models, DataOrSizesThatDoNotFitAreRefused) {
  const Answer answer("gpt_adamw", scratch);
  EXPECT_THAT(error_of(answer.arguments("--seq-len 33")), Says("--seq-len is 33", "context is 32"));
  EXPECT_THAT(error_of(answer.arguments("--depth 3")), Says("--depth is 3", "start was made with 2"));
  EXPECT_THAT(error_of(answer.arguments("--heads 5")), Says("width of 24", "5 heads"));
  EXPECT_THAT(error_of(words("train --model gpt2 --data samples")), Says("samples is too short", "1024"));
  EXPECT_THAT(error_of(words("train --model gpt2 --data synthetic --width 65536")), Says("billion parameters"));
  EXPECT_THAT(error_of(words("train --model lstm --data .")), Says("no tokens", "text file", "train.bin"));

  reference::Weights larger = answer.start();
  larger["wte.weight"] = Array({300, 24});
  write_weights(scratch / "larger", larger);
  EXPECT_THAT(error_of(answer.arguments("--init larger")), Says("is text", "has 300", "token files"));
}

}  // namespace
}  // namespace ringfuse::testing
