#include <cstdlib>

#include <ringfuse/core/cpu/device.hpp>

#include "support/array.hpp"
#include "support/errors.hpp"

namespace ringfuse::testing {
namespace {

using ::testing::ElementsAre;

TEST(Tensor, ViewsShareMemoryAndKeepItAlive) {
  const auto device = cpu::make_device();
  Tensor whole = upload(*device, {{3, 2}, {1, 2, 3, 4, 5, 6}});
  const Tensor middle = whole.rows({1, 1});
  middle.zero();
  EXPECT_THAT(whole.reshape({6}).to_floats(), ElementsAre(1, 2, 0, 0, 5, 6));
  const Tensor last = whole.view(4, {2});
  whole = Tensor::zeros(*device, {3, 2});
  EXPECT_THAT(last.to_floats(), ElementsAre(5, 6));
}

TEST(Tensor, RefusesWhatDoesNotFit) {
  const auto device = cpu::make_device();
  const Tensor tensor = Tensor::zeros(*device, {3, 2});
  EXPECT_THAT(error_from([&] { tensor.reshape({4}); }), Says("[3, 2]", "[4]"));
  EXPECT_THAT(error_from([&] { tensor.rows({2, 2}); }), Says("does not fit"));
  EXPECT_THAT(error_from([&] { tensor.to(DType::int32); }), Says("fp32", "int32"));
  EXPECT_THAT(error_from([&] { Tensor::empty(*device, {-1}); }), Says("negative"));
  EXPECT_THAT(error_from([&] { Tensor::empty(*device, {1LL << 32, 1LL << 32}); }), Says("2^56"));
}

TEST(Tensor, ReachesElementsPastFourBillion) {
  const auto device = cpu::make_device();
  constexpr std::int64_t count = (std::int64_t{1} << 32) + 8;
  const Tensor huge = Tensor::empty(*device, {count}, DType::uint8);  // Only the pages that are touched take memory.
  const std::array<std::uint8_t, 2> marks{7, 9};
  huge.view(6, {2}).zero();
  huge.view(count - 2, {2}).copy_from(Tensor::from_bytes(*device, {2}, DType::uint8, std::as_bytes(std::span(marks))));
  EXPECT_EQ(huge.size(), count);
  EXPECT_THAT(huge.rows({count - 2, 2}).to_floats(), ElementsAre(7, 9));
  EXPECT_THAT(huge.view(6, {2}).to_floats(), ElementsAre(0, 0));
}

MemoryPool pool_of(std::int64_t& bytes_left) {
  return MemoryPool({"test",
                     [&](std::int64_t bytes) -> void* {
                       if (bytes > bytes_left) return nullptr;
                       bytes_left -= bytes;
                       return std::malloc(bytes);
                     },
                     [&](void* block, std::int64_t bytes) {
                       bytes_left += bytes;
                       std::free(block);
                     }});
}

TEST(MemoryPool, ReusesBlocksForEqualAndSomewhatSmallerRequests) {
  std::int64_t bytes_left = 1 << 20;
  MemoryPool pool = pool_of(bytes_left);
  for (const std::int64_t bytes : {65536, 65536, 40000}) pool.allocate(bytes);
  EXPECT_EQ(pool.usage().source_allocations, 1);
  const auto small = pool.allocate(1024);
  EXPECT_EQ(pool.usage().in_use, 1024);
  EXPECT_EQ(pool.usage().held, 65536 + 1024);
}

TEST(MemoryPool, GivesBackFreeBlocksBeforeItGivesUp) {
  std::int64_t bytes_left = 3 << 20;
  MemoryPool pool = pool_of(bytes_left);
  pool.allocate(3 << 19);
  const auto kept = pool.allocate(2 << 20);
  EXPECT_THAT(error_from([&] { pool.allocate(4 << 20); }),
              Says("out of test memory", "4.0 MiB", "2.0 MiB", "--accumulate"));
}

TEST(MemoryPool, TakesTheFreeBlocksOfAnotherStreamsPoolBeforeItGivesUp) {
  std::int64_t bytes_left = 4 << 20;
  MemoryPool first = pool_of(bytes_left);
  MemoryPool second = pool_of(bytes_left);
  second.share_source_with(first);
  const auto kept = first.allocate(1 << 20);
  for (MemoryPool* pool : {&first, &second, &first}) pool->allocate(3 << 20);
  EXPECT_EQ(first.usage().held, 4 << 20);
  EXPECT_EQ(second.usage().held, 0);
}

TEST(MemoryPool, ABlockMayOutliveItsPool) {
  std::int64_t bytes_left = 4096;
  auto block = pool_of(bytes_left).allocate(1024);
  EXPECT_EQ(bytes_left, 3072);
  block.reset();
  EXPECT_EQ(bytes_left, 4096);
}

}  // namespace
}  // namespace ringfuse::testing
