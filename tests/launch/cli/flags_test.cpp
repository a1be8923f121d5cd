#include <ringfuse/launch/config/run_config.hpp>
#include <ringfuse/launch/setup/training_plan.hpp>

#include "support/errors.hpp"
#include "support/job.hpp"

namespace ringfuse::testing {
namespace {

using launch::Job;
using launch::Options;
using namespace std::string_literals;

Options parse(const std::string& flags) { return parse_options(Job::train, words("--model cnn --data d " + flags)); }

std::string refusal_of(const std::string& flags) {
  return error_from<InputError>([&] { parse(flags); });
}

TEST(Options, AreReadAndTheLastOneWins) {
  const Options options = parse("--lr=3e-4 --amp BF16 --steps 5 --steps 7 --no-shuffle --model mlp --batch-size 9");
  EXPECT_EQ(options.model->name, "mlp");
  EXPECT_EQ(options.learning_rate, 3e-4);
  EXPECT_EQ(options.amp, DType::bf16);
  EXPECT_EQ(options.steps, 7);
  EXPECT_TRUE(options.no_shuffle);
  EXPECT_EQ(options.global_batch_on(3), 27);
  EXPECT_EQ(parse("").global_batch_on(3), parse("").global_batch_on(1));
  EXPECT_EQ(parse("").amp, DType::fp16);
}

TEST(Options, AMistakeIsNamedWithItsRemedy) {
  EXPECT_THAT(refusal_of("--epoch 3"), Says("unknown flag --epoch", "Did you mean --epochs?"));
  EXPECT_THAT(refusal_of("--batch_size=3"), Says("--batch_size", "--batch-size?"));
  EXPECT_THAT(refusal_of("--frobnicate"), Says("--frobnicate", "ringfuse train --help"));
  EXPECT_THAT(refusal_of("-lr 3"), Says("unknown flag -lr", "--lr?"));
  EXPECT_THAT(refusal_of("stray"), Says("unexpected argument 'stray'"));
  EXPECT_THAT(refusal_of("--model vgg"), Says("--model", "mlp, cnn", "'vgg'"));
  EXPECT_THAT(refusal_of("--out"), Says("--out", "missing"));
  EXPECT_THAT(refusal_of("--out --no-shuffle"), Says("--out"));
  EXPECT_THAT(refusal_of("--epochs 1 --steps 2"), Says("--epochs", "--steps", "one of them"));
  EXPECT_THAT(refusal_of("--global-batch 1 --batch-size 2"), Says("--global-batch", "--batch-size"));
  EXPECT_THAT(refusal_of("--lr 0.1 --min-lr 0.2"), Says("--min-lr 0.2", "--lr 0.1"));
  EXPECT_THAT(error_from<InputError>([] {
                parse_options(Job::train, {"--model", "cnn", "--data", "d", "--out", ""});
              }),
              Says("--out", "expected a value"));
  EXPECT_THAT(error_from<InputError>([] { parse_options(Job::train, {}); }), Says("--model is missing"));
  EXPECT_THAT(error_from<InputError>([] { parse_options(Job::eval, words("--model cnn --data d")); }), Says("--init"));
  EXPECT_THAT(error_from<InputError>([] { parse_options(Job::eval, words("--lr 1")); }), Says("another command"));
}

TEST(Options, ApexLevelsAndOverridesMakeThePolicy) {
  const auto type_of = [](const std::string& flags, Op op) {
    return parse(flags).autocast().type_for(op, DType::fp32);
  };
  EXPECT_EQ(parse("--opt-level O0").amp, DType::fp32);
  EXPECT_EQ(type_of("--opt-level O1", Op::embedding), DType::fp32);
  EXPECT_EQ(type_of("--opt-level o2 --amp bf16", Op::embedding), DType::bf16);
  EXPECT_EQ(type_of("--opt-level O3", Op::cross_entropy), DType::fp32);
  EXPECT_EQ(type_of("--autocast conv2d=fp32,add=half", Op::conv2d), DType::fp32);
  EXPECT_EQ(type_of("--autocast conv2d=fp32,add=half", Op::add), DType::fp16);
  EXPECT_EQ(parse("--autocast conv2d=fp32").image_type(), DType::fp32);
}

TEST(Options, FlagsThatDoNotGoTogetherAreRefused) {
  EXPECT_THAT(refusal_of("--opt-level O0 --amp fp16"), Says("O0", "--amp is fp16"));
  EXPECT_THAT(refusal_of("--opt-level O2 --amp fp32"), Says("O2", "--amp is fp32"));
  EXPECT_THAT(refusal_of("--opt-level 02"), Says("O0, O1, O2", "'02'"));
  EXPECT_THAT(refusal_of("--autocast softmax=fp32"), Says("--autocast", "layer_norm"));
  EXPECT_THAT(refusal_of("--autocast linear"), Says("OP=RULE"));
  EXPECT_THAT(refusal_of("--loss-scale 2 --static-loss-scale 2"), Says("one of them"));
  EXPECT_THAT(refusal_of("--seq-len 8"), Says("--seq-len does not apply to cnn"));
  EXPECT_THAT(refusal_of("--model lstm --heads 2"), Says("--heads does not apply to lstm"));
  EXPECT_THAT(refusal_of("--new-classifier"), Says("needs --init"));
  EXPECT_THAT(refusal_of("--model gpt2 --nesterov"), Says("--nesterov", "adamw"));
  EXPECT_THAT(refusal_of("--optimizer adamw --min-lr 0.01"), Says("above --lr 0.001"));
}

TEST(Options, NumbersOutOfRangeAreRefused) {
  for (const std::string flag :
       {"--steps 0", "--steps -1", "--steps 1.5", "--steps 99999999999999999999", "--steps 3x", "--lr nan", "--lr inf",
        "--lr -1", "--lr 0,1", "--lr 1e99", "--momentum 1", "--loss-scale 0", "--loss-scale 1e-60", "--threads 0",
        "--fusion-mib -2", "--dropout 1", "--beta2 0.99999999999", "--epsilon 0", "--freeze ,"}) {
    EXPECT_THAT(refusal_of(flag), Says(words(flag)[0], "expected", "'" + words(flag)[1] + "'"));
  }
}

class ConfigFile : public ::testing::Test {
 protected:
  Options parse_with(const std::string& contents, const std::string& flags = "", Job job = Job::train) const {
    return parse_options(job, words(flags) + Words{"--config", write_file(scratch / "run.conf", contents)});
  }

  std::string refusal_of(const std::string& contents) const {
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
    const Options options = parse_with(contents);
    EXPECT_TRUE(options.model->name == "cnn" && options.data == "my data/#1" && options.global_batch == 7 &&
                options.no_shuffle)
        << contents;
  }
  EXPECT_FALSE(parse_with("model = cnn\ndata = d\nno-shuffle = false").no_shuffle);
}

TEST_F(ConfigFile, TheCommandLineWinsEvenInOtherWords) {
  const Options options = parse_with("model = cnn\ndata = d\nlr = 1\nepochs = 9\nbatch-size = 4", "--lr 2 --steps 3");
  EXPECT_TRUE(options.learning_rate == 2 && options.steps == 3 && !options.epochs && options.batch_size == 4);
}

TEST_F(ConfigFile, LaterFilesOverrideEarlierOnes) {
  const Options options =
      parse_options(Job::train, {"--config", write_file(scratch / "base", "model=cnn\ndata=d\nlr=1\nepochs=2"),
                                 "--config", write_file(scratch / "extra", "steps=3 ; a note")});
  EXPECT_TRUE(options.learning_rate == 1 && options.steps == 3 && !options.epochs);
}

TEST_F(ConfigFile, ATildeIsTheHomeFolder) {
  setenv("HOME", "/home/ada", 1);
  const Options options = parse_with("model = cnn\ndata = ~/data\ninit = a~/b", "--out=~/run");
  EXPECT_TRUE(options.data == "/home/ada/data" && options.out == "/home/ada/run" && options.init == "a~/b");
}

TEST_F(ConfigFile, EvalCanShareTrainsFile) {
  EXPECT_EQ(parse_with("model = cnn\ndata = d\nlr = 1\namp = bf16", "--init w", Job::eval).amp, DType::bf16);
}

TEST_F(ConfigFile, AMistakeIsNamedWithItsLine) {
  EXPECT_THAT(refusal_of("model = cnn\r\n\r\nepocs = 3"), Says("run.conf:3", "epocs", "--epochs?"));
  EXPECT_THAT(refusal_of("lr = fast"), Says("run.conf:1: lr", "'fast'"));
  EXPECT_THAT(refusal_of("lr"), Says("run.conf:1", "needs a value"));
  EXPECT_THAT(refusal_of("out = "), Says("run.conf:1", "expected a value"));
  EXPECT_THAT(refusal_of("[train]"), Says("run.conf:1", "no sections"));
  EXPECT_THAT(refusal_of("data = \"open"), Says("run.conf:1", "quotes"));
  EXPECT_THAT(refusal_of("config = other"), Says("do not nest"));
  EXPECT_THAT(refusal_of("\xFF\xFEl\0r\0"s), Says("UTF-16", "UTF-8"));
  EXPECT_THAT(refusal_of(std::string((1 << 20) + 1, '#')), Says("over 1 MiB"));
}

TEST(LossScale, KeepsUpWithTheLogitsOfAStep) {
  launch::Workload gpt2{{.spec = {.classes = 50257}}, 1024};
  EXPECT_EQ(launch::loss_scale_for(16, gpt2), 4096);
  EXPECT_EQ(launch::loss_scale_for(512, gpt2), 131072);
}

}  // namespace
}  // namespace ringfuse::testing
