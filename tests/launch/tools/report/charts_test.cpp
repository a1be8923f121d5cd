#include <cmath>
#include <random>
#include <set>

#include <gtest/gtest.h>

#include <ringfuse/launch/output/csv_text.hpp>
#include <ringfuse/launch/tools/report/chart.hpp>
#include <ringfuse/launch/tools/run/process.hpp>
#include <ringfuse/launch/tools/study/results.hpp>

namespace ringfuse::testing {
namespace {

TEST(AxisLayout, CoversItsValuesWithAFewDistinctTicks) {
  using Scale = launch::Axis::Scale;
  std::mt19937 random(12);
  std::uniform_real_distribution<double> exponent(-9, 9);
  for (int trial = 0; trial < 5000; ++trial) {
    const double least = std::pow(10, exponent(random));
    const double most = trial % 7 == 0 ? least : least * (1 + std::pow(10, exponent(random)));
    const launch::AxisLayout layout(static_cast<Scale>(trial % 6), least, most);
    ASSERT_GE(layout.position_of(least), -1e-6) << trial;
    ASSERT_LE(layout.position_of(most), 1 + 1e-6) << trial;
    std::set<std::string> labels;
    for (const auto& tick : layout.ticks) labels.insert(tick.second);
    ASSERT_TRUE(labels.size() == layout.ticks.size() && labels.size() >= 2 && labels.size() <= 8)
        << least << " to " << most;
  }
}

TEST(Text, StaysTextInMarkupAndCsv) {
  EXPECT_EQ(launch::escape_markup("<a href='x'>&\"é"), "&#60;a href=&#39;x&#39;&#62;&#38;&#34;é");
  EXPECT_EQ(launch::escape_markup("\x01 \xE9 \xC0\xBC \xED\xA0\x80 😀"), R"(? \xE9 \xC0\xBC \xED\xA0\x80 😀)");
  EXPECT_EQ(launch::csv_text("=1+1"), "'=1+1");
  EXPECT_EQ(launch::csv_text("@a,\"b\"\n"), "\"'@a,\"\"b\"\"\n\"");
  EXPECT_EQ(launch::csv_text("plain-name"), "plain-name");
}

TEST(Text, StaysTextInAShell) {
  std::mt19937 random(13);
  constexpr std::string_view letters = "a =-'\"\\$`(){}<>;&|*?#~!%\n\t";
  launch::Words command{"printf", "[%s]"};
  std::string expected;
  for (int trial = 0; trial < 500; ++trial) {
    std::string& word = command.emplace_back();
    for (auto length = random() % 7; length > 0; --length) word += letters[random() % letters.size()];
    expected += '[' + word + ']';
  }
  EXPECT_EQ(launch::capture_output({"sh", "-c", launch::shell_line(command)}).text, expected);
  EXPECT_EQ(launch::split_words(launch::shell_line(command)), command);
}

}  // namespace
}  // namespace ringfuse::testing
