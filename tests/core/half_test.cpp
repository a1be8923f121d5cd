#include <bit>
#include <cmath>

#include <gtest/gtest.h>

#include <ringfuse/core/half.hpp>

namespace ringfuse::testing {
namespace {

TEST(Half, KnownBitPatterns) {
  EXPECT_EQ(float_to_fp16(1), 0x3C00);
  EXPECT_EQ(float_to_fp16(-2), 0xC000);
  EXPECT_EQ(float_to_fp16(65504), 0x7BFF);
  EXPECT_EQ(float_to_fp16(65520), 0x7C00);
  EXPECT_EQ(float_to_fp16(0x1p-24F), 0x0001);
  EXPECT_EQ(float_to_fp16(0x1p-25F), 0x0000);
  EXPECT_EQ(float_to_bf16(1), 0x3F80);
  EXPECT_EQ(float_to_bf16(3.14159265F), 0x4049);
}

TEST(Half, ANanWhosePayloadIsCutOffStaysANan) {
  const auto nan = std::bit_cast<float>(0x7F800001U);
  EXPECT_TRUE(std::isnan(fp16_to_float(float_to_fp16(nan))));
  EXPECT_TRUE(std::isnan(bf16_to_float(float_to_bf16(nan))));
}

}  // namespace
}  // namespace ringfuse::testing
