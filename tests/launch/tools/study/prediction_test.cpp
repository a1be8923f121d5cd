#include <numbers>
#include <random>

#include <gtest/gtest.h>

#include <ringfuse/launch/profile/timeline_file.hpp>
#include <ringfuse/launch/tools/study/prediction.hpp>

namespace ringfuse::testing {
namespace {

TEST(Prediction, TheExpectedMaximumMatchesPublishedValues) {
  EXPECT_NEAR(launch::expected_maximum(1), 0, 1e-6);
  EXPECT_NEAR(launch::expected_maximum(2), std::numbers::inv_sqrtpi, 1e-6);
  EXPECT_NEAR(launch::expected_maximum(10), 1.53875, 1e-4);
  EXPECT_NEAR(launch::expected_maximum(1000), 3.24144, 1e-4);
}

TEST(Prediction, AnAllReduceCostsWhatItsAlgorithmDoes) {
  const launch::LinkModel link{1e-3, 1e6};
  EXPECT_DOUBLE_EQ(launch::all_reduce_seconds({8, 2, /*uses_nccl=*/true}, link, 8e6), 14e-3 + 14);
  EXPECT_DOUBLE_EQ(launch::all_reduce_seconds({8, 2}, link, 8e6), 2e-3 + 8);  // The ring is between the nodes.
  EXPECT_DOUBLE_EQ(launch::all_reduce_seconds({8, 8}, link, 1e3), 3 * (1e-3 + 1e-3));
}

TEST(Prediction, BucketsQueueAsInASimulatedLink) {
  std::mt19937 random(3);
  for (int trial = 0; trial < 300; ++trial) {
    // Between two ranks without latency, a byte takes a second.
    std::vector<launch::BucketProfile> buckets(1 + random() % 6);
    double lead = 120;
    for (launch::BucketProfile& bucket : buckets) {
      lead -= static_cast<double>(random() % 20);
      bucket = {static_cast<std::int64_t>(1 + random() % 60), lead};
    }
    std::int64_t queued = 0;
    for (int second = -120; second < 0; ++second) {
      for (const launch::BucketProfile& bucket : buckets) queued += bucket.lead == -second ? bucket.bytes : 0;
      queued = std::max<std::int64_t>(queued - 1, 0);
    }
    ASSERT_DOUBLE_EQ(launch::non_overlapped_seconds({2, 2, /*uses_nccl=*/true}, {0, 1}, buckets),
                     static_cast<double>(queued + 256))
        << trial;
  }
}

TEST(ClockOffset, IsWithinItsUncertainty) {
  std::mt19937 random(4);
  std::exponential_distribution<double> delay(1e4);
  for (const double ahead : {-86400.0, 0.0, 0.003, 1e6}) {
    std::vector<launch::BarrierTimes> own;
    std::vector<launch::BarrierTimes> reference;
    for (int barrier = 0; barrier < 32; ++barrier) {
      own.push_back({ahead + barrier - delay(random), ahead + barrier + delay(random)});
      reference.push_back({barrier - delay(random), barrier + delay(random)});
    }
    const launch::ClockOffset offset = launch::clock_offset(own, reference);
    EXPECT_NEAR(offset.seconds, ahead, offset.uncertainty);
    EXPECT_LT(offset.uncertainty, 1e-4);
  }
}

}  // namespace
}  // namespace ringfuse::testing
