#include <cmath>
#include <random>

#include <ringfuse/comm/backends/nccl/division.hpp>

#include "support/array.hpp"

namespace ringfuse::testing {
namespace {

using comm::Division;

/// The mean that NCCL's ring gives: pack, a sum that is rounded to fp16 at every hop, unpack.
double ring_mean(const std::vector<double>& values, Division division) {
  double sum = 0;
  for (const double value : values) sum = round_to(DType::fp16, sum + round_to(DType::fp16, value / division.before));
  return sum / division.after;
}

constexpr Division all_first{1024, 1};
constexpr Division all_last{1, 1024};
constexpr Division ours = comm::split_division(1024, DType::fp16);

TEST(Division, IsByTheRankCountAndStartsWithAPowerOfTwoNearItsRoot) {
  for (int ranks = 1; ranks <= 5000; ++ranks) {
    const Division division = comm::split_division(ranks, DType::fp16);
    ASSERT_EQ(division.before * division.after, ranks);
    ASSERT_EQ(division.before, std::exp2(std::ceil(std::log2(ranks) / 2)));
    ASSERT_EQ(comm::split_division(ranks, DType::bf16).after, ranks);
  }
}

TEST(Division, On1024RanksKeepsBothEndsOfARangeThatEitherOtherWayLosesOneOf) {
  for (int exponent = -19; exponent <= 10; ++exponent) {
    const double value = std::ldexp(1, exponent);
    EXPECT_EQ(ring_mean(std::vector(1024, value), ours), value);
  }
  EXPECT_EQ(ring_mean(std::vector(1024, 0x1p-15), all_first), 0);
  EXPECT_EQ(ring_mean(std::vector(1024, 0x1p6), all_last), INFINITY);
}

/// The error of the means of noisy gradients of this size, relative to those means.
double relative_error(double size, Division division) {
  std::mt19937_64 generator;
  double error = 0;
  double signal = 0;
  for (int element = 0; element < 100; ++element) {
    const double centre = random_array({1}, generator(), DType::fp32, size / 4)[0];
    Array values = random_array({1024}, generator(), DType::fp32, size);
    double mean = 0;
    for (double& value : values.values) mean += (value += centre) / 1024;
    error = std::hypot(error, ring_mean(values.values, division) - mean);
    signal = std::hypot(signal, mean);
  }
  return error / signal;
}

TEST(Division, On1024RanksNoisyGradientsAreWithinOnePercentOverSevenDecades) {
  for (const double size : {1e-4, 1e-2, 1.0, 1e2, 1e3}) EXPECT_LT(relative_error(size, ours), 0.01) << size;
  EXPECT_GT(relative_error(1e-4, all_first), 0.02);
  EXPECT_EQ(relative_error(1e3, all_last), INFINITY);
}

}  // namespace
}  // namespace ringfuse::testing
