#include <algorithm>

#include <ringfuse/core/cpu/combine.hpp>
#include <ringfuse/core/half.hpp>

#include "support/array.hpp"
#include "support/devices.hpp"

namespace ringfuse::testing {
namespace {

using Halves = std::vector<std::uint16_t>;

/// Sums in fp32 from the first term to the last, divides in fp32, and rounds once to fp16.
std::vector<float> expected_mean(const std::vector<Array>& terms) {
  std::vector<float> mean;
  for (std::int64_t i = 0; i < terms[0].size(); ++i) {
    double sum = 0;
    for (const Array& term : terms) sum = round_to(DType::fp32, sum + term[i]);
    mean.push_back(static_cast<float>(round_to(DType::fp16, round_to(DType::fp32, sum / std::ssize(terms)))));
  }
  return mean;
}

void check_mean(cpu::Simd simd, const std::vector<Array>& values) {
  const std::int64_t count = values[0].size();
  std::vector<Halves> stored(values.size());
  std::vector<cpu::Term> terms;
  for (std::size_t k = 0; k < values.size(); ++k) {
    for (const double value : values[k].values) stored[k].push_back(float_to_fp16(static_cast<float>(value)));
    terms.push_back({{stored[k].data(), DType::fp16}});
  }
  const std::vector<float> expected = expected_mean(values);

  // The second time, the rounded mean also replaces the last term.
  for (std::uint16_t* wire : {static_cast<std::uint16_t*>(nullptr), stored.back().data()}) {
    std::vector<float> out(count);
    cpu::combine(simd, {.terms = terms,
                        .divisor = static_cast<double>(terms.size()),
                        .wire = {wire, DType::fp16},
                        .out = {out.data(), DType::fp32},
                        .count = count});
    EXPECT_EQ(out, expected);
  }
  EXPECT_TRUE(std::ranges::equal(stored.back(), expected, {}, fp16_to_float));
}

class CombineAtSimdLevel : public ::testing::TestWithParam<cpu::Simd> {};

TEST_P(CombineAtSimdLevel, RoundsAnFp16MeanOnce) {
  if (const std::string reason = skip_reason_for(GetParam()); !reason.empty()) GTEST_SKIP() << reason;
  std::uint64_t seed = 0;
  for (const int ranks : {2, 3, 4, 7}) {
    for (const std::int64_t count : {1, 15, 16, 41, 5003}) {
      for (const double bound : {0x1p-20, 1.0, 65504.0}) {
        std::vector<Array> values(ranks);
        for (Array& term : values) term = random_array({count}, ++seed, DType::fp16, bound);
        SCOPED_TRACE(::testing::Message() << ranks << " x " << count << " up to " << bound);
        check_mean(GetParam(), values);
      }
    }
  }
}

INSTANTIATE_TEST_SUITE_P(, CombineAtSimdLevel,
                         ::testing::Values(cpu::Simd::portable, cpu::Simd::avx2, cpu::Simd::avx512),
                         [](const auto& each) { return std::string(name_of(each.param)); });

}  // namespace
}  // namespace ringfuse::testing
