#include <algorithm>
#include <array>
#include <fstream>
#include <thread>

#include <gtest/gtest.h>
#include <unistd.h>

#include <ringfuse/comm/watchdog/io_counters.hpp>
#include <ringfuse/comm/watchdog/io_monitor.hpp>

#include "support/files.hpp"

namespace ringfuse::testing {
namespace {

using comm::IoCounters;

std::int64_t bytes_moved_by(const std::function<void()>& work) {
  const IoCounters before = IoCounters::now();
  work();
  return bytes_moved(before, IoCounters::now());
}

class ObservedIo : public ::testing::Test {
 protected:
  // As the watchdog does, or its own reading of /proc would count.
  void SetUp() override { IoCounters::ignore_this_thread(); }
  void TearDown() override { pthread_setname_np(pthread_self(), "tests"); }

  Scratch scratch;
};

TEST_F(ObservedIo, InAnOpenFileThatIsWrittenOrRead) {
  std::ofstream output(scratch / "model");
  output << "header" << std::flush;
  EXPECT_EQ(bytes_moved_by([&] { output << std::string(50000, 'w') << std::flush; }), 50000);
  std::ifstream input(scratch / "model");
  EXPECT_GE(bytes_moved_by([&] { input.ignore(30000); }), 30000);
  EXPECT_EQ(bytes_moved_by([] {}), 0);
}

TEST_F(ObservedIo, NotInALogThatSomeoneElseAppendsTo) {
  std::ofstream log(write_file(scratch / "log", "start"), std::ios::app);
  EXPECT_EQ(bytes_moved_by([&] { log << std::string(50000, 'l') << std::flush; }), 0);
}

TEST_F(ObservedIo, InTheMiddleOfOneCall) {
  std::array<int, 2> ends{};
  ASSERT_EQ(pipe(ends.data()), 0);
  std::string all(std::size_t{16} << 20U, 'w');
  const std::jthread writer([&] {
    pthread_setname_np(pthread_self(), "writer");
    EXPECT_EQ(write(ends[1], all.data(), all.size()), std::ssize(all));
    close(ends[1]);
  });
  const auto wait_until_it_sleeps = [] {
    const auto is_in_call = [](const auto& thread) { return !thread.second.call.empty(); };
    while (std::ranges::none_of(IoCounters::now().threads, is_in_call)) std::this_thread::yield();
  };
  std::string piece(1U << 16U, '\0');
  wait_until_it_sleeps();
  EXPECT_GT(bytes_moved_by([&] {
              for (int turn = 0; turn < 32; ++turn) {
                EXPECT_GT(read(ends[0], piece.data(), piece.size()), 0);
                wait_until_it_sleeps();
              }
            }),
            16384);
  while (read(ends[0], piece.data(), piece.size()) > 0) {
  }
  close(ends[0]);
}

TEST(IoCounters, LogLinesCountForLittleAndPagesOfALongCallInFull) {
  const auto moved = [](IoCounters::Thread thread) {
    return comm::bytes_moved({{{1, {}}}}, {{{1, std::move(thread)}}});
  };
  EXPECT_EQ(moved({.written = {.calls = 10, .bytes = 800, .stored_bytes = 40960}}), 50);
  EXPECT_EQ(moved({.written = {.calls = 10, .bytes = 80000}}), 80000);
  EXPECT_EQ(moved({.written = {.stored_bytes = 40960}}), 40960);
  EXPECT_EQ(moved({.read = {.calls = 2, .bytes = 1600}}), 100);
  EXPECT_EQ(moved({.read = {.stored_bytes = 40960}}), 40960);
  EXPECT_EQ(moved({.call = "another call", .call_progress = 40960}), 0);
}

TEST(IoRate, ALogThatIsFlushedInBlocksNeverReachesIt) {
  comm::IoRate rate(60);
  for (int second = 0; second < 600; ++second) EXPECT_FALSE(rate.add(1, second % 30 == 0 ? 8192 : 100));
}

TEST(IoRate, ASaveReachesItAndItsEndIsNoticed) {
  comm::IoRate rate(60);
  EXPECT_TRUE(rate.add(1, 1000000));
  EXPECT_FALSE(rate.add(1, 0));
  for (int second = 0; second < 60; ++second) rate.add(1, 100);
  EXPECT_FALSE(rate.add(1, 100));
  EXPECT_FALSE(rate.add(3600, 1000000));
}

}  // namespace
}  // namespace ringfuse::testing
