#include <ringfuse/launch/cli/commands.hpp>
#include <ringfuse/launch/setup/training_plan.hpp>

#include "support/errors.hpp"
#include "support/job.hpp"

namespace ringfuse::testing {
namespace {

using launch::Command;
using launch::RunConfig;
using namespace std::string_literals;

RunConfig parse_run(Command command, const std::vector<std::string>& arguments) {
  return parse_flags(command, arguments).run;
}

RunConfig parse(const std::string& flags) { return parse_run(Command::train, words("--model cnn --data d " + flags)); }

std::string error_of(const std::string& flags) {
  return error_from<InputError>([&] { parse(flags); });
}

TEST(Flags, AreReadAndTheLastOneWins) {
  const RunConfig config = parse("--lr=3e-4 --amp BF16 --steps 5 --steps 7 --no-shuffle --model mlp --batch-size 9");
  EXPECT_EQ(config.model.kind->name, "mlp");
  EXPECT_EQ(config.optimizer.learning_rate, 3e-4);
  EXPECT_EQ(config.precision.amp, DType::bf16);
  EXPECT_EQ(config.loop.steps, 7);
  EXPECT_TRUE(config.loop.no_shuffle);
  EXPECT_EQ(config.loop.global_batch_on(3, {}), 27);
  EXPECT_EQ(parse("").loop.global_batch_on(3, {.global_batch = 128}), 128);
  EXPECT_EQ(parse("").precision.compute_type(), DType::fp16);
}

TEST(Flags, AMistakeIsNamedWithItsRemedy) {
  EXPECT_THAT(error_of("--epoch 3"), Says("unknown flag --epoch", "Did you mean --epochs?"));
  EXPECT_THAT(error_of("--batch_size=3"), Says("--batch_size", "--batch-size?"));
  EXPECT_THAT(error_of("--frobnicate"), Says("--frobnicate", "ringfuse train --help"));
  EXPECT_THAT(error_of("-lr 3"), Says("unknown flag -lr", "--lr?"));
  EXPECT_THAT(error_of("stray"), Says("unexpected argument 'stray'"));
  EXPECT_THAT(error_of("--model vgg"), Says("--model", "mlp, cnn", "'vgg'"));
  EXPECT_THAT(error_of("--out"), Says("--out", "missing"));
  EXPECT_THAT(error_of("--out --no-shuffle"), Says("--out"));
  EXPECT_THAT(error_of("--epochs 1 --steps 2"), Says("--epochs", "--steps", "one of them"));
  EXPECT_THAT(error_of("--global-batch 1 --batch-size 2"), Says("--global-batch", "--batch-size"));
  EXPECT_THAT(error_of("--lr 0.1 --min-lr 0.2"), Says("--min-lr 0.2", "--lr 0.1"));
  EXPECT_THAT(error_from<InputError>([] {
                parse_run(Command::train, {"--model", "cnn", "--data", "d", "--out", ""});
              }),
              Says("--out", "expected a value"));
  EXPECT_THAT(error_from<InputError>([] { parse_run(Command::train, {}); }), Says("--model is missing"));
  EXPECT_THAT(error_from<InputError>([] { parse_run(Command::eval, words("--model cnn --data d")); }), Says("--init"));
  EXPECT_THAT(error_from<InputError>([] { parse_run(Command::eval, words("--lr 1")); }), Says("another command"));
}

TEST(Flags, ApexLevelsAndOverridesMakeThePolicy) {
  const auto type_of = [](const std::string& flags, Op op) {
    return parse(flags).precision.autocast().type_for(op, DType::fp32);
  };
  EXPECT_EQ(parse("--opt-level O0").precision.compute_type(), DType::fp32);
  EXPECT_EQ(type_of("--opt-level O1", Op::embedding), DType::fp32);
  EXPECT_EQ(type_of("--opt-level o2 --amp bf16", Op::embedding), DType::bf16);
  EXPECT_EQ(type_of("--opt-level O3", Op::cross_entropy), DType::fp32);
  EXPECT_EQ(type_of("--autocast conv2d=fp32,add=half", Op::conv2d), DType::fp32);
  EXPECT_EQ(type_of("--autocast conv2d=fp32,add=half", Op::add), DType::fp16);
  EXPECT_EQ(parse("--autocast conv2d=fp32").precision.input_type(), DType::fp32);
}

TEST(Flags, FlagsThatDoNotGoTogetherAreRefused) {
  EXPECT_THAT(error_of("--opt-level O0 --amp fp16"), Says("O0", "--amp is fp16"));
  EXPECT_THAT(error_of("--opt-level O2 --amp fp32"), Says("O2", "--amp is fp32"));
  EXPECT_THAT(error_of("--opt-level 02"), Says("O0, O1, O2", "'02'"));
  EXPECT_THAT(error_of("--autocast softmax=fp32"), Says("--autocast", "layer_norm"));
  EXPECT_THAT(error_of("--autocast linear"), Says("OP=RULE"));
  EXPECT_THAT(error_of("--loss-scale 2 --static-loss-scale 2"), Says("one of them"));
  EXPECT_THAT(error_of("--seq-len 8"), Says("--seq-len does not apply to cnn"));
  EXPECT_THAT(error_of("--model lstm --heads 2"), Says("--heads does not apply to lstm"));
  EXPECT_THAT(error_of("--new-classifier"), Says("needs --init"));
  EXPECT_THAT(error_of("--model gpt2 --nesterov"), Says("--nesterov", "adamw"));
  EXPECT_THAT(error_of("--optimizer adamw --min-lr 0.01"), Says("above --lr 0.001"));
}

TEST(Flags, NumbersOutOfRangeAreRefused) {
  for (const std::string flag :
       {"--steps 0", "--steps -1", "--steps 1.5", "--steps 99999999999999999999", "--steps 3x", "--lr nan", "--lr inf",
        "--lr -1", "--lr 0,1", "--lr 1e99", "--momentum 1", "--loss-scale 0", "--loss-scale 1e-60", "--threads 0",
        "--fusion-mib -2", "--dropout 1", "--beta2 0.99999999999", "--epsilon 0", "--freeze ,"}) {
    EXPECT_THAT(error_of(flag), Says(words(flag)[0], "expected", "'" + words(flag)[1] + "'"));
  }
}

class ConfigFile : public ::testing::Test {
 protected:
  RunConfig parse_with(const std::string& contents, const std::string& flags = "",
                       Command command = Command::train) const {
    return parse_run(command, words(flags) + Words{"--config", write_file(scratch / "run.conf", contents)});
  }

  std::string error_of(const std::string& contents) const {
    return error_from<InputError>([&] { parse_with(contents); });
  }

  Scratch scratch;
};

TEST_F(ConfigFile, ReadsTheSameHoweverItWasSavedOrTyped) {
  for (const std::string contents : {
           "model = cnn\ndata = my data/#1\nglobal-batch = 7\nno-shuffle = true\n",
           "\xEF\xBB\xBFmodel = cnn\r\ndata = my data/#1\r\n\r\nglobal-batch = 7\r\nno-shuffle = true",
           "model=cnn\rdata=my data/#1\rglobal-batch=7\rno-shuffle=1\r",
           "# A run\n; of ours\n  model\t=\tcnn  # small\ndata = \"my data/#1\" # here\nglobal_batch = 7\nno_shuffle\n",
           "model\u00A0=\u00A0cnn\ndata = my data/#1\u00A0\nglobal-batch = 7\nno-shuffle",
           "Model: CNN\ndata: 'my data/#1'\nglobal_batch: 7\nno_shuffle: Yes\n",
           "--model cnn\n--data my data/#1\n--global-batch=7\n--no-shuffle\n",
       }) {
    const RunConfig config = parse_with(contents);
    EXPECT_TRUE(config.model.kind->name == "cnn" && config.data.files.path == "my data/#1" &&
                config.loop.global_batch == 7 && config.loop.no_shuffle)
        << contents;
  }
  EXPECT_FALSE(parse_with("model = cnn\ndata = d\nno-shuffle = false").loop.no_shuffle);
}

TEST_F(ConfigFile, TheCommandLineWinsEvenThroughAnAlternativeFlag) {
  const RunConfig config = parse_with("model = cnn\ndata = d\nlr = 1\nepochs = 9\nbatch-size = 4", "--lr 2 --steps 3");
  EXPECT_TRUE(config.optimizer.learning_rate == 2 && config.loop.steps == 3 && !config.loop.epochs &&
              config.loop.batch_size == 4);
}

TEST_F(ConfigFile, LaterFilesOverrideEarlierOnes) {
  const RunConfig config =
      parse_run(Command::train, {"--config", write_file(scratch / "base", "model=cnn\ndata=d\nlr=1\nepochs=2"),
                                 "--config", write_file(scratch / "extra", "steps=3 ; a note")});
  EXPECT_TRUE(config.optimizer.learning_rate == 1 && config.loop.steps == 3 && !config.loop.epochs);
}

TEST_F(ConfigFile, ATildeIsTheHomeFolder) {
  setenv("HOME", "/home/ada", 1);
  const RunConfig config = parse_with("model = cnn\ndata = ~/data\ninit = a~/b", "--out=~/run");
  EXPECT_TRUE(config.data.files.path == "/home/ada/data" && config.output.folder == "/home/ada/run" &&
              config.model.init == "a~/b");
}

TEST_F(ConfigFile, EvalCanShareTrainsFile) {
  EXPECT_EQ(parse_with("model = cnn\ndata = d\nlr = 1\namp = bf16", "--init w", Command::eval).precision.compute_type(),
            DType::bf16);
}

TEST_F(ConfigFile, AMistakeIsNamedWithItsLine) {
  EXPECT_THAT(error_of("model = cnn\r\n\r\nepocs = 3"), Says("run.conf:3", "epocs", "--epochs?"));
  EXPECT_THAT(error_of("lr = fast"), Says("run.conf:1: lr", "'fast'"));
  EXPECT_THAT(error_of("lr"), Says("run.conf:1", "needs a value"));
  EXPECT_THAT(error_of("out = "), Says("run.conf:1", "expected a value"));
  EXPECT_THAT(error_of("[train]"), Says("run.conf:1", "no sections"));
  EXPECT_THAT(error_of("data = \"open"), Says("run.conf:1", "quotes"));
  EXPECT_THAT(error_of("config = other"), Says("do not nest"));
  EXPECT_THAT(error_of("\xFF\xFEl\0r\0"s), Says("UTF-16", "UTF-8"));
  EXPECT_THAT(error_of(std::string((1 << 20) + 1, '#')), Says("over 1 MiB"));
}

TEST(LossScale, GrowsWithTheNumberOfLogitsInAStep) {
  launch::Workload gpt2{{.spec = {.classes = 50257}}, 1024};
  EXPECT_EQ(launch::loss_scale_for(16, gpt2), 4096);
  EXPECT_EQ(launch::loss_scale_for(512, gpt2), 131072);
}

}  // namespace
}  // namespace ringfuse::testing
