#include <tuple>

#include <nlohmann/json.hpp>

#include "support/errors.hpp"
#include "support/job.hpp"

namespace ringfuse::testing {
namespace {

using nlohmann::json;

class Training : public ::testing::Test {
 protected:
  /// Runs a job that must succeed, and returns its summary.json.
  json finish(int ranks, const std::string& arguments, const std::string& out = "out") const {
    const Ended ended = run(mpirun(ranks, words(arguments + " --device cpu --out " + out)), scratch);
    EXPECT_EQ(ended.status, 0) << ended.errors;
    return json::parse(read_file(scratch / out / "summary.json"));
  }

  std::vector<json> metrics() const {
    std::vector<json> lines;
    for (const std::string& line : lines_of(read_file(scratch / "out/metrics.jsonl")))
      lines.push_back(json::parse(line));
    return lines;
  }

  std::string saved(const std::string& out) const { return read_file(scratch / out / "model.safetensors"); }

  Scratch scratch;
  reference::Samples training = write_idx_part(scratch / "data", "train", 22, 1);
  reference::Samples held_out = write_idx_part(scratch / "data", "t10k", 13, 2);
};

struct Case {
  std::string name;
  std::string model;
  int ranks;
  std::string flags;
  double tolerance;
};

class OneProcessAnswer : public Training, public ::testing::WithParamInterface<Case> {};

// 22 samples in steps of 10: the ranks' shares are uneven, and in the last step some are empty.
TEST_P(OneProcessAnswer, OnAnyNumberOfRanks) {
  const auto& [name, model, ranks, flags, tolerance] = GetParam();
  const reference::Weights start = random_weights(model);
  write_weights(scratch / "start", start);
  const json summary = finish(ranks,
                              "train --data data --init start --global-batch 10 --steps 4 --no-shuffle --lr 0.02 "
                              "--momentum 0.9 --weight-decay 0.01 --clip-norm 3 --schedule linear "
                              "--warmup-steps 2 --min-lr 0.004 --loss-scale 256 --log-every 1 --model " +
                                  model + " " + flags);

  const std::vector<json> lines = metrics();
  ASSERT_EQ(lines.size(), 4);
  const std::array<Range, 4> batches{{{0, 10}, {10, 10}, {20, 2}, {0, 10}}};
  const std::array rates{0.01, 0.02, 0.02, 0.012};
  reference::Weights expected = start;
  reference::Sgd sgd{0, 0.9, 0.01, 3};
  for (std::size_t step = 0; step < 4; ++step) {
    const reference::Evaluation evaluation = reference::evaluate(expected, training.part(batches.at(step)));
    sgd.learning_rate = rates.at(step);
    const double norm = sgd.step(expected, evaluation.gradients);
    EXPECT_EQ(lines[step]["step"], step + 1);
    EXPECT_EQ(lines[step]["epoch"], step / 3 + 1);
    EXPECT_NEAR(lines[step]["lr"], sgd.learning_rate, 1e-8);
    EXPECT_NEAR(lines[step]["loss"], evaluation.loss, tolerance * evaluation.loss);
    EXPECT_NEAR(lines[step]["grad_norm"], norm, tolerance * norm);
  }
  EXPECT_LT(reference::update_error(start, expected, read_weights(scratch / "out/model.safetensors")), tolerance);
  EXPECT_NEAR(summary["test_loss"], reference::evaluate(expected, held_out).loss, tolerance);
  EXPECT_TRUE(summary["ranks"] == ranks && summary["steps"] == 4 && summary["skipped_steps"] == 0) << summary;
}

INSTANTIATE_TEST_SUITE_P(, OneProcessAnswer,
                         ::testing::Values(Case{"cnn_1_fp32", "cnn", 1, "--amp fp32 --threads 2", 1e-4},
                                           Case{"cnn_2_fp16", "cnn", 2, "", 5e-2},
                                           Case{"cnn_3_fp32_accumulated", "cnn", 3, "--amp fp32 --accumulate 3", 1e-4},
                                           Case{"cnn_3_fp16_wire", "cnn", 3, "--amp fp32 --wire fp16", 1e-2},
                                           Case{"cnn_4_bf16", "cnn", 4, "--amp bf16", 2e-1},
                                           Case{"cnn_4_fp32_unfused", "cnn", 4, "--amp fp32 --fusion-mib 0", 1e-4},
                                           Case{"mlp_2_fp32", "mlp", 2, "--amp fp32", 1e-4},
                                           Case{"mlp_3_fp16", "mlp", 3, "--amp fp16", 5e-2}),
                         [](const auto& each) { return each.param.name; });

TEST_F(Training, ARerunHasTheSameBitsAndTheSeedMatters) {
  const std::string job = "train --model cnn --data data --batch-size 2 --epochs 2 --seed ";
  finish(3, job + "5", "a");
  finish(3, job + "5", "b");
  finish(3, job + "6", "c");
  EXPECT_TRUE(saved("a") == saved("b"));
  EXPECT_FALSE(saved("a") == saved("c"));
}

TEST_F(Training, ShuffledAndFreshlyInitialisedRunsAgreeAcrossRankCounts) {
  const std::string job = "train --model cnn --data data --global-batch 7 --epochs 2 --amp fp32 --lr ";
  finish(1, job + "0", "start");
  finish(1, job + "0.01", "one");
  finish(4, job + "0.01", "four");
  const auto weights = [&](const char* out) { return read_weights(scratch / out / "model.safetensors"); };
  EXPECT_LT(reference::update_error(weights("start"), weights("one"), weights("four")), 1e-4);
}

TEST_F(Training, OpenMpSettingsThatWithholdThreadsChangeNothing) {
  const Words job = words("train --model cnn --data data --device cpu --amp fp32 --lr 0.01 --threads 4 --out");
  const auto loss_under = [&](const std::string& setting) {
    EXPECT_EQ(run(Words{"env", setting} + bare(job + Words{setting}), scratch).status, 0);
    return json::parse(read_file(scratch / setting / "summary.json"))["test_loss"].get<double>();
  };
  const double usual = loss_under("OMP_DYNAMIC=false");
  for (const char* setting : {"OMP_DYNAMIC=true", "OMP_THREAD_LIMIT=2", "OMP_MAX_ACTIVE_LEVELS=0"}) {
    EXPECT_NEAR(loss_under(setting), usual, 1e-5) << setting;
  }
}

TEST_F(Training, RecoversFromOverflow) {
  const json summary =
      finish(2, "train --model cnn --data data --steps 60 --lr 0.01 --loss-scale 1073741824 --log-every 1");
  const std::vector<json> lines = metrics();
  EXPECT_TRUE(lines[0]["skipped"] == true && lines[0]["grad_norm"].is_null() && lines[1]["loss_scale"] == 536870912);
  EXPECT_TRUE(summary["skipped_steps"] > 10 && summary["skipped_steps"] < 25) << summary;
  EXPECT_GT(summary["test_accuracy"], 0.9);
}

TEST_F(Training, EvalCountsEverySampleOnceAndWritesOnlyItsResults) {
  const reference::Weights weights = random_weights("cnn");
  const reference::Evaluation expected = reference::evaluate(weights, held_out);
  write_weights(scratch / "weights", weights);
  fs::remove(scratch / "data/train-images-idx3-ubyte");
  const json summary = finish(3, "eval --model cnn --data data --init weights --amp fp32 --global-batch 4");
  EXPECT_EQ(summary["test_samples"], 13);
  EXPECT_NEAR(summary["test_loss"], expected.loss, 1e-5);
  EXPECT_DOUBLE_EQ(summary["test_accuracy"], expected.accuracy);
  EXPECT_EQ(std::distance(fs::directory_iterator(scratch / "out"), {}), 2);
}

TEST_F(Training, NeedsNoValidationSplit) {
  for (const char* name : {"t10k-images-idx3-ubyte", "t10k-labels-idx1-ubyte"}) fs::remove(scratch / "data" / name);
  const json summary = finish(2, "train --model cnn --data data");
  EXPECT_TRUE(summary["test_samples"] == 0 && summary["test_accuracy"].is_null()) << summary;
}

TEST_F(Training, SummarisesASyntheticRun) {
  const json summary = finish(2, "train --model cnn --data synthetic --steps 6 --batch-size 8 --lr 0.001");
  EXPECT_TRUE(summary["format_version"] == 1 && summary["device"] == "cpu" && summary["global_batch"] == 16) << summary;
  EXPECT_TRUE(summary["samples_per_s"] > 0 && summary["peak_rss_mib"] > 1) << summary;
  EXPECT_NEAR(summary["test_accuracy"], 0.1, 0.05);  // The labels are random.
}

TEST_F(Training, LearnsFashionMnistFromItsGzippedFiles) {
  const json summary =
      finish(2, "train --model cnn --data /usr/share/datasets/fashion-mnist --steps 100 --global-batch 64");
  EXPECT_EQ(summary["test_samples"], 10000);
  EXPECT_GT(summary["test_accuracy"], 0.75);
}

}  // namespace
}  // namespace ringfuse::testing
