#include <gtest/gtest.h>

// Tests that skip on purpose. Only test_report_skips.py runs them.

namespace {

class Fixture : public ::testing::TestWithParam<int> {
 protected:
  void SetUp() override {
    if (GetParam() == 1) GTEST_SKIP() << "needs\na GPU";
  }
};

TEST_P(Fixture, SkipsOneCase) {}
INSTANTIATE_TEST_SUITE_P(, Fixture, ::testing::Values(0, 1));

TEST(Example, GivesNoReason) { GTEST_SKIP(); }

}  // namespace
