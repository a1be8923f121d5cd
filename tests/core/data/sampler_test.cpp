#include <algorithm>
#include <numeric>
#include <random>

#include <gmock/gmock.h>

#include <ringfuse/core/data/sampler.hpp>

namespace ringfuse::data {
namespace {

using Indices = std::vector<std::int64_t>;
using ::testing::ElementsAre;

/// An epoch's samples, step after step and rank after rank.
Indices epoch_order(Sampler sampler, std::int64_t epoch) {
  Indices order;
  for (std::int64_t step = 0; step < sampler.steps_per_epoch(); ++step) {
    for (sampler.rank = 0; sampler.rank < sampler.ranks; ++sampler.rank) {
      const Indices own = sampler.local_indices(epoch * sampler.steps_per_epoch() + step);
      EXPECT_LE(std::ssize(own), sampler.largest_share());
      order.insert(order.end(), own.begin(), own.end());
    }
  }
  return order;
}

TEST(Sampler, UnshuffledStepsTakeConsecutiveSamples) {
  const Sampler sampler{.samples = 11, .global_batch = 5, .rank = 1, .ranks = 3};
  EXPECT_THAT(sampler.local_indices(0), ElementsAre(2, 3));
  EXPECT_THAT(sampler.local_indices(1), ElementsAre(7, 8));
  EXPECT_THAT(sampler.local_indices(2), ElementsAre());
  EXPECT_THAT(sampler.local_indices(3), ElementsAre(2, 3));
}

TEST(Sampler, AnEpochUsesEverySampleOnceInAnOrderThatRanksAndBatchesDoNotChange) {
  std::mt19937 generator;
  const auto up_to = [&](int most) { return 1 + static_cast<int>(generator() % most); };
  for (int round = 0; round < 300; ++round) {
    const Sampler sampler{up_to(300), up_to(40), Random(round), 0, up_to(9)};
    Indices order = epoch_order(sampler, round % 3);
    ASSERT_EQ(order, epoch_order({sampler.samples, 1, Random(round)}, round % 3));
    Indices all(sampler.samples);
    std::iota(all.begin(), all.end(), 0);
    std::sort(order.begin(), order.end());
    ASSERT_EQ(order, all);
  }
}

TEST(Sampler, SeedAndEpochChangeTheOrder) {
  EXPECT_NE(epoch_order({50, 7, Random(1)}, 0), epoch_order({50, 7, Random(1)}, 1));
  EXPECT_NE(epoch_order({50, 7, Random(1)}, 1), epoch_order({50, 7, Random(2)}, 0));
}

TEST(Sampler, EveryPairOfNeighboursIsEquallyLikely) {
  constexpr int samples = 10;
  constexpr int epochs = 9000;
  std::array<std::array<int, samples>, samples> counts{};
  for (int epoch = 0; epoch < epochs; ++epoch) {
    const Indices order = epoch_order({samples, samples, Random(3)}, epoch);
    ++counts.at(order[0]).at(order[1]);
  }
  double chi_squared = 0;
  for (int first = 0; first < samples; ++first) {
    for (int second = 0; second < samples; ++second) {
      if (first != second) chi_squared += std::pow(counts.at(first).at(second) - 100, 2) / 100;
    }
  }
  EXPECT_LT(chi_squared, 136);  // The 99.9th percentile for 89 degrees of freedom.
}

TEST(Sampler, ShufflesMoreSamplesThan32BitsCount) {
  const Indices own = Sampler{std::int64_t{1} << 40, 64, Random(1)}.local_indices(5);
  EXPECT_GT(*std::max_element(own.begin(), own.end()), std::int64_t{1} << 39);
}

}  // namespace
}  // namespace ringfuse::data
