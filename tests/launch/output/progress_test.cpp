#include <gtest/gtest.h>

#include <ringfuse/core/io/utf8.hpp>
#include <ringfuse/launch/output/progress.hpp>
#include <ringfuse/launch/profile/step_times.hpp>

namespace ringfuse::launch {
namespace {

const ProgressStatus halfway{50, 100, 2, 3, 0.25, 0.01, 5400, 75};

TEST(Progress, ShowsLossThroughputAndTimeLeft) {
  EXPECT_EQ(format_line(halfway), "step  50/100  epoch 2/3  loss 0.2500  lr 1.00e-02  5400 samples/s  1:15 left");
  EXPECT_EQ(format_bar(halfway, 71), "epoch 2/3 [#####.....]  50%  loss 0.25      5400 samples/s   1:15 left");
  EXPECT_EQ(format_duration(3 * 3600 + 5 * 60 - 0.2), "3:05:00");
}

TEST(Progress, TheBarNeverWraps) {
  for (int width = 1; width < 200; ++width) EXPECT_LT(format_bar(halfway, width).size(), width);
}

TEST(Terminal, OnlyTextPasses) {
  EXPECT_EQ(io::printable("données 日本 🙂"), "données 日本 🙂");
  EXPECT_EQ(io::printable("\033[2J \a\b\t\r\n\177 \xC2\x9B \xE2\x80\xA8"), "?[2J ?????? ? ?");
  // A lone C1, Latin-1, an overlong ESC, a surrogate, and a character that is cut off.
  EXPECT_EQ(io::printable("\x9B \xE9 \xC0\x9B \xED\xA0\x80 \xE2\x82"), R"(\x9B \xE9 \xC0\x9B \xED\xA0\x80 \xE2\x82)");
  EXPECT_EQ(io::printable_lines("a\r\nb"), "a?\nb");
}

TEST(StepTimes, TheMedianLeavesOutWarmUpAndShortSteps) {
  StepTimes times;
  times.add(10, 100, true);
  EXPECT_EQ(times.median_samples_per_s(), 10);
  for (const double seconds : {10, 10, 1, 2, 50}) times.add(seconds, 100, true);
  for (int step = 0; step < 5; ++step) times.add(1, 1, false);
  EXPECT_EQ(times.median_samples_per_s(), 50);
}

TEST(StepTimes, AStepThatIsOnlyQueuedGivesNoImpossibleRate) {
  StepTimes times;
  for (const double seconds : {1.999, 0.001}) times.add(seconds, 100, true);
  EXPECT_DOUBLE_EQ(times.recent_samples_per_s(), 100);
  EXPECT_DOUBLE_EQ(times.median_samples_per_s(), 100);
  for (int step = 0; step < 2; ++step) times.add(0.5, 100, true);
  EXPECT_DOUBLE_EQ(times.recent_samples_per_s(), 200);
}

TEST(StepTimes, TheMedianOfALongRunCoversAllOfIt) {
  StepTimes times;
  for (int step = 1; step <= 1000000; ++step) times.add(1, step, true);
  EXPECT_NEAR(times.median_samples_per_s(), 500000, 1000);
}

}  // namespace
}  // namespace ringfuse::launch
