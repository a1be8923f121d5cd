#include <gmock/gmock.h>

#include <ringfuse/optim/schedule.hpp>

namespace ringfuse::optim {
namespace {

void expect_rates(const Schedule& schedule, const std::vector<double>& expected) {
  std::vector<double> rates(expected.size());
  for (std::int64_t step = 0; step < std::ssize(rates); ++step) rates[step] = schedule.rate_at(step);
  EXPECT_THAT(rates, ::testing::Pointwise(::testing::DoubleNear(1e-6), expected));
}

TEST(Schedule, Constant) {
  expect_rates({Decay::constant, 0.4, 0.1, 0, 3}, {0.4, 0.4, 0.4});
  expect_rates({Decay::constant, 0.4, 0, 4, 6}, {0.1, 0.2, 0.3, 0.4, 0.4, 0.4});
}

TEST(Schedule, Linear) { expect_rates({Decay::linear, 1, 0.2, 2, 6}, {0.5, 1, 1, 0.8, 0.6, 0.4, 0.2, 0.2}); }

TEST(Schedule, Cosine) { expect_rates({Decay::cosine, 1, 0.2, 1, 5}, {1, 1, 0.882843, 0.6, 0.317157, 0.2}); }

TEST(Schedule, AWarmUpMayOutlastTheRun) { expect_rates({Decay::cosine, 1, 0, 10, 2}, {0.1, 0.2}); }

}  // namespace
}  // namespace ringfuse::optim
