#include <map>

#include "support/errors.hpp"
#include "support/job.hpp"

namespace ringfuse::testing {
namespace {

using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::StartsWith;

class CommandOutput : public ::testing::Test {
 protected:
  CommandOutput() {
    write_idx_part(scratch / "data", "train", 20, 1);
    write_idx_part(scratch / "data", "t10k", 8, 2);
  }

  static Words job(const std::string& flags = "") {
    return words("train --model cnn --data data --device cpu --steps 5 --log-every 2 --loss-scale 64 " + flags);
  }

  std::string output_of(const Words& command, Output output = Output::file) const {
    const Ended ended = run(command, scratch, output);
    EXPECT_EQ(ended.status, 0) << ended.errors;
    return ended.output;
  }

  std::map<fs::path, std::pair<std::string, fs::file_time_type>> files_in(const std::string& folder) const {
    std::map<fs::path, std::pair<std::string, fs::file_time_type>> files;
    for (const fs::path& file : fs::recursive_directory_iterator(scratch / folder)) {
      if (fs::is_regular_file(file)) files[file] = {read_file(file), fs::last_write_time(file)};
    }
    return files;
  }

  Scratch scratch;
};

TEST_F(CommandOutput, ABatchLogGetsPlainLinesFromOneRank) {
  const std::string log = output_of(mpirun(2, job()));
  EXPECT_THAT(log, Says("2 ranks on 1 node", "device cpu", "20 training and 8 validation", "accuracy"));
  EXPECT_THAT(log, Not(::testing::AnyOf(HasSubstr("\033"), HasSubstr("\r"))));
  Words steps = lines_of(log);
  std::erase_if(steps, [](const std::string& line) { return !line.starts_with("step "); });
  EXPECT_THAT(steps, ElementsAre(StartsWith("step 1/5"), StartsWith("step 2/5"), StartsWith("step 4/5"),
                                 StartsWith("step 5/5")));
  EXPECT_THAT(log, HasSubstr("\nepoch 3/5, step 3: validation loss"));
}

TEST_F(CommandOutput, ATerminalGetsABarWithOrWithoutMpirun) {
  for (const Words& command : {mpirun(2, job("--out a")), bare(job("--out b"))}) {
    const std::string screen = output_of(command, Output::terminal);
    EXPECT_THAT(screen,
                Says("\033[A", "##] 100%", "loss", "samples/s", "0:00 left", "epoch 3/5, step 3: validation loss"));
    EXPECT_THAT(screen, Not(HasSubstr("step 2/5")));
  }
}

TEST_F(CommandOutput, TheStyleCanBeChosen) {
  EXPECT_THAT(output_of(mpirun(1, job("--out a --progress plain")), Output::terminal), HasSubstr("step 2/5"));
  EXPECT_THAT(lines_of(output_of(bare(job("--out b --progress none")))),
              ElementsAre(StartsWith("trained 5 steps"), StartsWith("saved"), StartsWith("validation loss")));
}

TEST_F(CommandOutput, HelpAndVersionArePrintedOnce) {
  EXPECT_THAT(lines_of(output_of(mpirun(3, {"--version"}))), Contains(StartsWith("ringfuse ")).Times(1));
  EXPECT_THAT(output_of(bare({"--help"})), Says("train", "eval", "mpirun"));
  EXPECT_THAT(output_of(bare({"train", "--help"})), Says("--fusion-mib X", "--config FILE", "cnn"));
  EXPECT_THAT(output_of(bare({"help", "eval"})), ::testing::AllOf(HasSubstr("--init"), Not(HasSubstr("--lr"))));
}

TEST_F(CommandOutput, FinishedResultsAreNeverTouched) {
  output_of(mpirun(2, job("--out out")));
  const auto before = files_in("out");
  EXPECT_EQ(before.size(), 9 + 4);  // The results, and the checkpoint of the last step.
  EXPECT_THAT(output_of(mpirun(2, job("--out out"))), HasSubstr("already finished"));
  for (const Words& other :
       {job("--out out --lr 0.3"),
        words("eval --model cnn --device cpu --data data --init out/model.safetensors --out out")}) {
    const Ended ended = run(mpirun(2, other), scratch);
    EXPECT_EQ(ended.status, 2);
    EXPECT_THAT(ended.messages(), ElementsAre(Says("another run", "Choose another --out")));
  }
  EXPECT_TRUE(files_in("out") == before);
}

TEST_F(CommandOutput, ARunThatEndedBeforeAnyCheckpointStartsAgain) {
  output_of(mpirun(2, job("--out out --no-checkpoints")));
  const std::string weights = read_file(scratch / "out/model.safetensors");
  fs::remove(scratch / "out/summary.json");
  fs::rename(scratch / "out/model.safetensors", scratch / "out/model.safetensors.ringfuse.partial");
  EXPECT_THAT(output_of(mpirun(2, job("--out out"))), HasSubstr("starting it again"));
  EXPECT_TRUE(read_file(scratch / "out/model.safetensors") == weights);
  EXPECT_EQ(lines_of(read_file(scratch / "out/metrics.jsonl")).size(), 4);
  EXPECT_EQ(files_in("out").size(), 9 + 4 + 1);  // Each job has its own event file.
}

TEST_F(CommandOutput, WithoutAFolderEachRunFindsItsOwn) {
  output_of(bare(job()));
  output_of(bare(job("--seed 1")));
  EXPECT_THAT(output_of(bare(job())), Says("already finished", "runs/cnn-"));
  EXPECT_EQ(std::distance(fs::directory_iterator(scratch / "runs"), {}), 2);
}

}  // namespace
}  // namespace ringfuse::testing
