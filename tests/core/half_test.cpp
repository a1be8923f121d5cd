#include <bit>
#include <cmath>

#include <ringfuse/core/half.hpp>

#include "support/array.hpp"
#include "support/devices.hpp"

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

/// Every value of the type, the midpoint to the next one, and the floats on both sides of that.
std::vector<float> hard_cases(DType type) {
  const auto widen = type == DType::fp16 ? fp16_to_float : bf16_to_float;
  std::vector<float> cases{1e30F, -1e30F, 65519.99F, 65520};
  for (int bits = 0; bits < 0xFFFF; ++bits) {
    const float value = widen(bits);
    const auto midpoint = static_cast<float>((double{value} + widen(bits + 1)) / 2);
    cases.insert(cases.end(),
                 {value, midpoint, std::nextafter(midpoint, 0.0F), std::nextafter(midpoint, 2 * midpoint)});
  }
  std::erase_if(cases, [](float value) { return std::fpclassify(value) == FP_SUBNORMAL; });  // Those may be flushed.
  return cases;
}

TEST(Half, EveryDeviceRoundsToNearestEven) {
  for (const TestDevice& kind : test_devices()) {
    const auto device = kind.make();
    for (const DType type : {DType::fp16, DType::bf16}) {
      const std::vector<float> cases = hard_cases(type);
      const std::vector<float> rounded = Tensor::from_floats(*device, {std::ssize(cases)}, cases).to(type).to_floats();
      for (std::size_t i = 0; i < cases.size(); ++i) {
        if (std::isnan(cases[i]) && std::isnan(rounded[i])) continue;
        ASSERT_EQ(rounded[i], round_to(type, cases[i])) << kind.name << ", " << name_of(type) << ": " << cases[i];
      }
    }
  }
}

}  // namespace
}  // namespace ringfuse::testing
