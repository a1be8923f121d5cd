#include <cmath>
#include <csignal>
#include <fstream>
#include <thread>

#include <fcntl.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <unistd.h>

#include <ringfuse/launch/output/run_folder.hpp>

#include "support/errors.hpp"
#include "support/files.hpp"

namespace ringfuse::testing {
namespace {

using launch::RunFolder;
using State = launch::RunState;

class Folder : public ::testing::Test {
 protected:
  RunFolder open(const std::string& rate = "0.1") const { return RunFolder({out, {{"--lr", rate}}}); }

  std::string refusal(const std::string& rate = "0.1") const {
    return error_from<InputError>([&] { open(rate); });
  }

  void log_a_step() const {
    RunFolder folder = open();
    folder.start_training();
    folder.log({{"step", std::int64_t{1}}, {"loss_scale", 1.0}});
  }

  Scratch scratch;
  fs::path out = scratch / "deep/out";
};

TEST_F(Folder, KnowsHowFarItsRunGot) {
  EXPECT_EQ(open().state(), State::fresh);
  open().start_training();
  EXPECT_EQ(refusal("0.2"), "no error");  // It failed before its first step, so there is nothing to keep.
  log_a_step();
  EXPECT_EQ(open().state(), State::interrupted);
  open().finish({});
  EXPECT_EQ(open().state(), State::finished);
  EXPECT_FALSE(fs::exists(out / ".lock"));
}

TEST_F(Folder, RefusesAnotherRunAndNamesTheDifference) {
  log_a_step();
  EXPECT_THAT(refusal("0.2"), Says("another run", "--lr is 0.1, not 0.2"));
  open().finish({});
  EXPECT_THAT(refusal("0.2"), Says("another run", "--lr is 0.1, not 0.2"));
}

TEST_F(Folder, ARefusalNamesTheFlagsOfASettingThatIsNotAFlag) {
  RunFolder({out, {{"held-out data", "none"}, {"--accumulate, with batch norm,", "2"}}}).finish({});
  const launch::RunRequest other{out, {{"held-out data", "8 samples"}, {"--accumulate, with batch norm,", "4"}}};
  EXPECT_THAT(error_from<InputError>([&] { const RunFolder folder(other); }),
              Says("validation data (--data, --test-part, --holdout) is none, not 8 samples",
                   "--accumulate (which matters to batch norm) is 2, not 4"));
}

TEST_F(Folder, LeavesFilesOfUnknownOriginAlone) {
  for (const char* name :
       {"model.safetensors", "metrics.jsonl", "summary.json", "run.json", "accounts.json", ".lock"}) {
    write_file(out / name, "{\"precious\": 1}");
    EXPECT_THAT(refusal(), Says(name, "will not be overwritten"));
    EXPECT_EQ(read_file(out / name), "{\"precious\": 1}");
    fs::remove(out / name);
    EXPECT_TRUE(fs::is_empty(out));
  }
  write_file(out / "summary.json", R"({"format_version": 2})");
  EXPECT_THAT(refusal(), Says("version 2", "newer release"));
}

TEST_F(Folder, ALiveJobKeepsOthersOutButADeadOneDoesNot) {
  {
    const RunFolder live = open();
    EXPECT_THAT(refusal(), Says("another job"));
    EXPECT_THAT(refusal(), Says("another job"));
  }
  write_file(out / ".lock", "");
  EXPECT_EQ(refusal(), "no error");
}

TEST_F(Folder, WhereLocksHoldOnOneNodeOnlyTheHeartbeatDecides) {
  const auto write_foreign_lock = [this](int beat) {
    write_file(out / ".lock", "process 7 on node9\nanother machine\n" + std::to_string(beat) + "\n");
  };
  write_foreign_lock(0);
  {
    const std::jthread other_job([&](const std::stop_token& stop) {
      for (int beat = 1; !stop.stop_requested(); ++beat) {
        std::fstream(out / ".lock", std::ios::in | std::ios::out).seekp(0, std::ios::end) << beat % 10;
        std::this_thread::sleep_for(std::chrono::milliseconds(100));
      }
    });
    EXPECT_THAT(error_from<InputError>([&] { launch::FolderLock(out, {.timeout_seconds = 240}); }),
                Says("process 7 on node9"));
  }
  const launch::FolderLock taken(out, {.heartbeat_seconds = 100, .timeout_seconds = 0.1});
  taken.require_held();
  fs::remove(out / ".lock");
  write_foreign_lock(0);
  EXPECT_THAT(error_from<launch::FolderLost>([&] { taken.require_held(); }), Says("process 7 on node9", "has taken"));
}

TEST_F(Folder, MetricsAreJsonWhateverTheValues) {
  RunFolder folder = open();
  folder.start_training();
  folder.log({{"step", std::int64_t{1}}, {"loss", NAN}, {"lr", 0.1F}, {"path", "a\"\\\n\xFF"}, {"none", {}}});
  folder.logs()[0]->finish();
  EXPECT_EQ(read_file(out / "metrics.jsonl"), R"({"step":1,"loss":null,"lr":0.1,"path":"a\"\\\n�","none":null})"
                                              "\n");
}

TEST_F(Folder, AFullDiskLeavesOnlyWholeLinesAndTheLogCatchesUp) {
  RunFolder folder = open();
  folder.start_training();
  folder.log({{"step", std::int64_t{1}}});
  folder.logs()[0]->finish();
  rlimit usual{};
  getrlimit(RLIMIT_FSIZE, &usual);
  const rlimit tight{15, usual.rlim_max};
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &tight);
  folder.log({{"step", std::int64_t{2}}});
  folder.logs()[0]->finish();
  const std::string warning = folder.logs()[0]->take_warning();
  // The log keeps trying, so half a line is there now and then.
  while (read_file(out / "metrics.jsonl") != "{\"step\":1}\n") std::this_thread::yield();
  setrlimit(RLIMIT_FSIZE, &usual);
  folder.log({{"step", std::int64_t{3}}});
  while (lines_of(read_file(out / "metrics.jsonl")).size() < 3) folder.logs()[0]->finish();
  (void)std::signal(SIGXFSZ, handler);
  EXPECT_THAT(warning, Says("cannot write", "metrics.jsonl"));
  EXPECT_EQ(read_file(out / "metrics.jsonl"), "{\"step\":1}\n{\"step\":2}\n{\"step\":3}\n");
}

TEST_F(Folder, AnFlockThatAServerKeepsForADeadNodeIsTakenOver) {
  const io::File kept(write_file(out / ".lock", "process 7 on node9\nanother machine\n0000000815\n"), O_WRONLY);
  ASSERT_EQ(flock(kept.descriptor(), LOCK_EX), 0);
  const launch::FolderLock taken(out, {.heartbeat_seconds = 0.1, .timeout_seconds = 0.1});
  EXPECT_THAT(read_file(out / ".lock"), Says(std::to_string(getpid())));
}

}  // namespace
}  // namespace ringfuse::testing
