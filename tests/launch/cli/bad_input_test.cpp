#include "support/errors.hpp"
#include "support/job.hpp"

namespace ringfuse::testing {
namespace {

using ::testing::ElementsAre;

class BadInput : public ::testing::Test {
 protected:
  BadInput() {
    for (const char* folder : {"data", "bad"}) {
      write_idx_part(scratch / folder, "train", 20, 1);
      write_idx_part(scratch / folder, "t10k", 8, 2);
    }
  }

  static Words job(const std::string& flags) {
    return words("train --model cnn --data data --device cpu --out out " + flags);
  }

  /// Expects the job to end with this status and no results, and returns its only error message.
  std::string message_of(const Words& command, int status = 2) const {
    const Ended ended = run(command, scratch);
    EXPECT_EQ(ended.status, status) << ended.errors;
    EXPECT_FALSE(fs::exists(scratch / (status == 2 ? "out" : "out/summary.json")));
    return ended.messages().size() == 1 ? ended.messages()[0] : "not one message";
  }

  std::string on_all_ranks(const std::string& flags, int status = 2) const {
    return message_of(mpirun(3, job(flags)), status);
  }
  std::string on_one_rank(const std::string& flags) const {
    return message_of(mpirun_each({job(""), job(""), job(flags)}));
  }

  void change_last_byte(const fs::path& file, char value) const {
    std::string contents = read_file(scratch / file);
    contents.back() = value;
    write_file(scratch / file, contents);
  }

  Scratch scratch;
};

TEST_F(BadInput, Usage) {
  EXPECT_THAT(on_all_ranks("--epoch 1"), Says("--epoch"));
  EXPECT_THAT(on_all_ranks("--model vgg"), Says("vgg", "mlp, cnn"));
  EXPECT_THAT(on_one_rank("--config absent"), Says("rank 2 on ", "absent", "No such file"));
  EXPECT_THAT(message_of(mpirun(2, {"trian"})), Says("unknown command 'trian'"));
  EXPECT_THAT(message_of(bare({})), Says("no command", "--help"));
}

TEST_F(BadInput, CudaNeverFallsBackToTheCpu) {
  EXPECT_THAT(message_of(words("env CUDA_VISIBLE_DEVICES=") + mpirun(3, job("--device cuda"))),
              Says("--device cuda", "--device cpu"));
}

TEST_F(BadInput, EveryRankEndsWithTheStatus) {
  const Words record_status{"sh", "-c", R"("$0" "$@"; echo "status $?")"};
  Words command = mpirun(3, job("--data absent"));
  command.insert(command.begin() + 3, record_status.begin(), record_status.end());
  EXPECT_THAT(lines_of(run(command, scratch).output), ElementsAre("status 2", "status 2", "status 2"));
}

TEST_F(BadInput, MissingData) {
  EXPECT_THAT(on_one_rank("--data absent"), Says("rank 2 on ", "absent", "No such file"));
  EXPECT_THAT(on_all_ranks("--data ."), Says("holds no data that ringfuse knows", "IDX"));
}

TEST_F(BadInput, ATruncatedFileOnOneRank) {
  fs::resize_file(scratch / "bad/train-images-idx3-ubyte", 100);
  EXPECT_THAT(on_one_rank("--data bad"), Says("rank 2 on ", "bad/train-images-idx3-ubyte", "truncated"));
}

TEST_F(BadInput, SplitsThatDoNotMatch) {
  write_file(scratch / "bad/t10k-images-idx3-ubyte", idx_bytes({8, 4, 4}, std::string(128, 'x')));
  EXPECT_THAT(on_all_ranks("--data bad"), Says("images of 1x8x8", "images of 1x4x4"));
}

TEST_F(BadInput, ALabelOutOfRange) {
  change_last_byte("bad/t10k-labels-idx1-ubyte", 4);
  EXPECT_THAT(on_all_ranks("--data bad"), Says("t10k-labels-idx1-ubyte", "sample 7", "label 4", "4 classes"));
  change_last_byte("bad/train-labels-idx1-ubyte", 5);
  write_weights(scratch / "start", random_weights("cnn"));
  EXPECT_THAT(on_all_ranks("--data bad --init start"), Says("train-labels-idx1-ubyte", "sample 19", "of start"));
}

TEST_F(BadInput, WeightsOfTheWrongShape) {
  write_weights(scratch / "start", random_weights("cnn"));
  EXPECT_THAT(on_all_ranks("--init start --data synthetic"), Says("fc1.weight", "[128, 256]", "[128, 3136]"));
}

TEST_F(BadInput, AnUnwritableFolder) {
  write_file(scratch / "file", "");
  EXPECT_THAT(on_all_ranks("--out file/out"), Says("--out file/out", "not a writable folder"));
  EXPECT_THAT(on_all_ranks("--out /proc"), Says("--out /proc", "not a writable folder"));  // Even for root.
}

TEST_F(BadInput, RanksThatDisagree) {
  EXPECT_THAT(on_one_rank("--wire bf16"), Says("--wire", "has fp16", "rank 2 on ", "has bf16"));
  EXPECT_THAT(on_one_rank("--fusion-mib 1"), Says("bucket", "rank 2 on "));
  change_last_byte("bad/train-images-idx3-ubyte", 0);
  EXPECT_THAT(on_one_rank("--data bad"), Says("disagree on training data"));
}

TEST_F(BadInput, ARunThatTurnsNanStopsAndNamesTheTensor) {
  EXPECT_THAT(on_all_ranks("--amp fp32 --lr 1e30 --steps 1000", 1), Says("diverged at step 2", "fc2.bias"));
  EXPECT_FALSE(fs::exists(scratch / "out/model.safetensors"));
}

TEST_F(BadInput, ARunThatKeepsOverflowingStopsAndNamesTheTensor) {
  EXPECT_THAT(on_all_ranks("--lr 1e9 --steps 1000 --loss-scale 64", 1), Says("step 8", "fc2.bias", "loss scale of 1"));
}

TEST_F(BadInput, AShortRunDoesNotPassDivergenceOffAsAResult) {
  EXPECT_THAT(on_all_ranks("--lr 1e9 --steps 4 --loss-scale 1024", 1), Says("diverged", ".weight"));
  EXPECT_FALSE(fs::exists(scratch / "out/model.safetensors"));
  fs::remove_all(scratch / "out");
  EXPECT_THAT(on_all_ranks("--lr 1e9 --steps 1 --loss-scale 1024", 1), Says("diverged", ".weight"));
  fs::remove_all(scratch / "out");
  EXPECT_THAT(on_all_ranks("--lr 1e4 --steps 1 --loss-scale 1024", 1),
              Says("validation loss", "not finite", ".weight"));
}

}  // namespace
}  // namespace ringfuse::testing
