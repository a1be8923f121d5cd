#include <chrono>
#include <csignal>
#include <future>
#include <thread>

#include <sys/wait.h>
#include <unistd.h>

#include <ringfuse/core/io/log_file.hpp>
#include <ringfuse/core/io/storage.hpp>

#include "support/errors.hpp"
#include "support/files.hpp"

namespace ringfuse::testing {
namespace {

class LogFiles : public ::testing::Test {
 protected:
  static constexpr int timeout = 2;

  void SetUp() override { io::set_retry_seconds(timeout); }
  void TearDown() override { io::set_retry_seconds(io::default_retry_seconds); }

  /// Stops all threads for longer than the timeout. They then get a moment to misjudge the caller as stuck.
  static void suspend_this_process() {
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
    const pid_t child = fork();
    if (child == 0) {
      kill(getppid(), SIGSTOP);
      const timespec longer{timeout + 1, 0};
      nanosleep(&longer, nullptr);
      kill(getppid(), SIGCONT);
      _exit(0);
    }
    EXPECT_EQ(waitpid(child, nullptr, 0), child);
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
  }

  /// A log that cannot write before `first` has returned.
  io::LogFile open_after(const std::function<void()>& first) const {
    const auto prepare = [first] {
      first();
      return std::int64_t{0};
    };
    return {path, prepare, {}};
  }

  Scratch scratch;
  const std::filesystem::path path = scratch / "log";
  std::promise<void> release;
  const std::function<void()> hang = [released = release.get_future().share()] { released.wait(); };
};

TEST_F(LogFiles, AWriteThatASuspensionInterruptsIsNotReportedAsStuck) {
  io::LogFile log = open_after(hang);
  log.append("line\n");
  suspend_this_process();
  EXPECT_EQ(log.take_warning(), "");
  release.set_value();
}

TEST_F(LogFiles, TheLastLinesSurviveASuspensionAtTheEndOfARun) {
  io::LogFile log = open_after(suspend_this_process);
  log.append("line\n");
  log.finish();
  EXPECT_EQ(log.take_warning(), "");
  EXPECT_EQ(read_file(path), "line\n");
}

TEST_F(LogFiles, BestEffortWorkSurvivesASuspension) { EXPECT_EQ(io::try_best_effort(path, suspend_this_process), ""); }

TEST_F(LogFiles, AWriteThatHangsIsReportedOnceAndTheLogCatchesUp) {
  io::LogFile log = open_after(hang);
  log.append("line\n");
  std::string warning;
  while ((warning = log.take_warning()).empty()) std::this_thread::sleep_for(std::chrono::milliseconds(10));
  EXPECT_THAT(warning, Says("log has not returned"));
  EXPECT_EQ(log.take_warning(), "");
  release.set_value();
  while (!std::filesystem::exists(path) || read_file(path) != "line\n") log.finish();
}

}  // namespace
}  // namespace ringfuse::testing
