#include <algorithm>
#include <numeric>
#include <random>

#include <ringfuse/comm/buckets/bucket_plan.hpp>

#include "support/errors.hpp"

namespace ringfuse::testing {
namespace {

using comm::BucketPlan;

BucketPlan random_plan(std::mt19937& generator) {
  const auto of_any_size = [&](unsigned most_bits) {
    return static_cast<std::int64_t>(generator() % (1U << (generator() % most_bits)));
  };
  std::vector<comm::TensorSpec> tensors(generator() % 40);
  for (comm::TensorSpec& tensor : tensors) tensor = {"t", {of_any_size(12), of_any_size(8)}};
  return {tensors, {generator() % 2 == 0 ? DType::fp16 : DType::fp32, of_any_size(22), of_any_size(18)}};
}

TEST(BucketPlan, LaysOutTheMlpAsDocumented) {
  const std::vector<comm::TensorSpec> mlp{{"fc3.bias", {10}},   {"fc3.weight", {10, 1024}},
                                          {"fc2.bias", {1024}}, {"fc2.weight", {1024, 1024}},
                                          {"fc1.bias", {1024}}, {"fc1.weight", {1024, 784}}};
  const BucketPlan plan(mlp, {.wire = DType::fp16});
  ASSERT_EQ(plan.buckets().size(), 2);
  EXPECT_EQ(plan.buckets()[0].elements, (Range{0, 128 + 10240 + 1024 + 1048576}));
  EXPECT_EQ(plan.buckets()[1].elements.size, 1024 + 802816);
  EXPECT_EQ(BucketPlan(mlp, {.bucket_bytes = 0}).buckets().size(), 6);
}

TEST(BucketPlan, TheDefaultBucketIsATenthOfTheGradientsWithinLimits) {
  EXPECT_EQ(comm::default_bucket_bytes(0), 131072);
  EXPECT_EQ(comm::default_bucket_bytes(3727380), 372738);
  EXPECT_EQ(comm::default_bucket_bytes(std::int64_t{1} << 40), 16777216);
}

TEST(BucketPlan, HoldsMoreElementsThan32BitsCount) {
  const BucketPlan plan({{"a", {1 << 16, 1 << 16}}, {"b", {1}}}, {});
  EXPECT_EQ(plan.offset_of(1), std::int64_t{1} << 32);
}

TEST(BucketPlan, BucketsTileTheBufferAndCloseAsSoonAsTheyAreLargeEnough) {
  std::mt19937 generator;
  for (int round = 0; round < 500; ++round) {
    const BucketPlan plan = random_plan(generator);
    const comm::BucketOptions& options = plan.options();
    std::size_t tensor = 0;
    std::int64_t end = 0;
    for (std::size_t index = 0; index < plan.buckets().size(); ++index) {
      const Range elements = plan.buckets()[index].elements;
      const std::int64_t limit =
          index == 0 ? std::min(options.bucket_bytes, options.first_bucket_bytes) : options.bucket_bytes;
      ASSERT_EQ(elements.begin, index == 0 ? 0 : plan.buckets()[index - 1].elements.end());
      ASSERT_GT(plan.buckets()[index].tensor_count, 0);
      for (std::size_t member = 0; member < plan.buckets()[index].tensor_count; ++member, ++tensor) {
        const std::int64_t offset = plan.offset_of(tensor);
        ASSERT_EQ(plan.bucket_of(tensor), index);
        ASSERT_TRUE(offset % 128 == 0 && offset >= end && offset < end + 128 && offset >= elements.begin);
        ASSERT_TRUE(member == 0 || (offset - elements.begin) * size_of(options.wire) < limit);
        end = offset + element_count(plan.tensors()[tensor].shape);
        ASSERT_LE(end, elements.end());
      }
      ASSERT_TRUE(index + 1 == plan.buckets().size() || elements.size * size_of(options.wire) >= limit);
    }
    ASSERT_EQ(tensor, plan.tensors().size());
  }
}

TEST(BucketTracker, InAnyOrderOfArrivalExactlyTheFullPrefixIsLaunchable) {
  std::mt19937 generator;
  for (int round = 0; round < 300; ++round) {
    const BucketPlan plan = random_plan(generator);
    comm::BucketTracker tracker(plan);
    for (int step = 0; step < 3; ++step) {
      std::vector<std::size_t> awaited(plan.tensors().size());
      std::iota(awaited.begin(), awaited.end(), 0);
      std::shuffle(awaited.begin(), awaited.end(), generator);
      while (!awaited.empty()) {
        ASSERT_EQ(tracker.launchable(), plan.bucket_of(*std::min_element(awaited.begin(), awaited.end())));
        tracker.mark_ready(awaited.back());
        awaited.pop_back();
      }
      ASSERT_EQ(tracker.launchable(), plan.buckets().size());
      tracker.start_step();
    }
  }
}

TEST(BucketTracker, NamesATensorThatArrivesTwice) {
  const BucketPlan plan({{"head.weight", {3}}, {"other", {3}}}, {});
  comm::BucketTracker tracker(plan);
  tracker.mark_ready(0);
  EXPECT_THAT(error_from([&] { tracker.mark_ready(0); }), Says("head.weight", "twice"));
  EXPECT_EQ(tracker.launchable(), 0);
}

}  // namespace
}  // namespace ringfuse::testing
