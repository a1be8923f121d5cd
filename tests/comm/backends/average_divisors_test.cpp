#include <cmath>
#include <random>

#include <ringfuse/comm/backends/nccl/average_divisors.hpp>

#include "support/array.hpp"

namespace ringfuse::testing {
namespace {

using comm::AverageDivisors;

/// The mean that NCCL's ring gives: pack, a sum that is rounded to fp16 at every hop, unpack.
double ring_mean(const std::vector<double>& values, AverageDivisors divisors) {
  double sum = 0;
  for (const double value : values) sum = round_to(DType::fp16, sum + round_to(DType::fp16, value / divisors.before));
  return sum / divisors.after;
}

constexpr AverageDivisors all_first{1024, 1};
constexpr AverageDivisors all_last{1, 1024};
constexpr AverageDivisors ours = comm::average_divisors(1024, DType::fp16);

TEST(AverageDivisors, MultiplyToTheRankCountAndStartWithAPowerOfTwoNearItsRoot) {
  for (int ranks = 1; ranks <= 5000; ++ranks) {
    const AverageDivisors divisors = comm::average_divisors(ranks, DType::fp16);
    ASSERT_EQ(divisors.before * divisors.after, ranks);
    ASSERT_EQ(divisors.before, std::exp2(std::ceil(std::log2(ranks) / 2)));
    ASSERT_EQ(comm::average_divisors(ranks, DType::bf16).after, ranks);
  }
}

TEST(AverageDivisors, On1024RanksAvoidBothUnderflowAndOverflow) {
  for (int exponent = -19; exponent <= 10; ++exponent) {
    const double value = std::ldexp(1, exponent);
    EXPECT_EQ(ring_mean(std::vector(1024, value), ours), value);
  }
  EXPECT_EQ(ring_mean(std::vector(1024, 0x1p-15), all_first), 0);
  EXPECT_EQ(ring_mean(std::vector(1024, 0x1p6), all_last), INFINITY);
}

/// The error of the means of noisy gradients of this size, relative to those means.
double relative_error(double size, AverageDivisors divisors) {
  std::mt19937_64 generator;
  double error = 0;
  double signal = 0;
  for (int element = 0; element < 100; ++element) {
    const double centre = random_array({1}, generator(), DType::fp32, size / 4)[0];
    Array values = random_array({1024}, generator(), DType::fp32, size);
    double mean = 0;
    for (double& value : values.values) mean += (value += centre) / 1024;
    error = std::hypot(error, ring_mean(values.values, divisors) - mean);
    signal = std::hypot(signal, mean);
  }
  return error / signal;
}

TEST(AverageDivisors, On1024RanksNoisyGradientsAreWithinOnePercentOverSevenDecades) {
  for (const double size : {1e-4, 1e-2, 1.0, 1e2, 1e3}) EXPECT_LT(relative_error(size, ours), 0.01) << size;
  EXPECT_GT(relative_error(1e-4, all_first), 0.02);
  EXPECT_EQ(relative_error(1e3, all_last), INFINITY);
}

}  // namespace
}  // namespace ringfuse::testing
