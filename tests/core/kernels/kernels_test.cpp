#include <cmath>
#include <cstring>

#include <ringfuse/core/cpu/device.hpp>
#include <ringfuse/core/half.hpp>
#include <ringfuse/core/kernels/kernel.hpp>

#include "support/array.hpp"
#include "support/devices.hpp"

// Tests the kernels directly, in cases that the tests of the ops and the optimizer do not reach.

namespace ringfuse::testing {
namespace {

Array product(const Array& a, const Array& b, const kernels::Gemm& gemm) {
  Array out({gemm.m, gemm.n});
  for (std::int64_t row = 0; row < gemm.m; ++row) {
    for (std::int64_t column = 0; column < gemm.n; ++column) {
      for (std::int64_t i = 0; i < gemm.k; ++i) {
        out[row * gemm.n + column] += a[gemm.transpose_a ? i * gemm.m + row : row * gemm.k + i] *
                                      b[gemm.transpose_b ? column * gemm.k + i : i * gemm.n + column];
      }
    }
  }
  return out;
}

Tensor upload_bytes(Device& device, const auto& records) {
  const auto bytes = std::as_bytes(std::span(records));
  return Tensor::from_bytes(device, {std::ssize(bytes)}, DType::uint8, bytes);
}

class Kernels : public ::testing::TestWithParam<TestDevice> {
 protected:
  void SetUp() override {
    if (!GetParam().skip_reason.empty()) GTEST_SKIP() << GetParam().skip_reason;
  }
};

TEST_P(Kernels, GemmInEveryOrientation) {
  const auto device = GetParam().make();
  for (const DType type : {DType::fp32, DType::fp16, DType::bf16}) {
    for (const Shape& mnk : {Shape{5, 7, 3}, Shape{1, 9, 4}, Shape{6, 1, 1}, Shape{3, 2, 0}, Shape{9, 260, 1030}}) {
      for (int orientation = 0; orientation < 4; ++orientation) {
        const Array a = on_grid(random_array({mnk[0] * mnk[2]}, 1), 1.0 / 64);
        const Array b = on_grid(random_array({mnk[1] * mnk[2]}, 2), 1.0 / 64);
        const Tensor a_there = upload(*device, a, type);
        const Tensor b_there = upload(*device, b, type);
        const Tensor out = upload(*device, random_array({mnk[0], mnk[1]}, 3), type);
        const kernels::Gemm gemm{a_there.operand(), b_there.operand(),   out.operand(), mnk[0], mnk[1], mnk[2],
                                 orientation > 1,   orientation % 2 == 1};
        out.stream().launch(gemm);
        EXPECT_TRUE(rounds_from(download(out), product(a, b, gemm), type)) << "orientation " << orientation;
      }
    }
  }
}

TEST_P(Kernels, HalfPrecisionSumsAreAccumulatedInFp32) {
  const auto device = GetParam().make();
  // Added in fp16 they would stop at 2,048, and in bf16 at 256.
  for (const DType type : {DType::fp16, DType::bf16}) {
    const Tensor ones = upload(*device, {{8192}, std::vector<double>(8192, 1)}, type);
    const Tensor out = Tensor::empty(*device, {2}, type);
    out.stream().launch(kernels::Gemm{ones.operand(), ones.operand(), out.operand(), 1, 1, 8192});
    out.stream().launch(kernels::ColumnSum{ones.operand(), out.operand() + 1, 8192, 1});
    EXPECT_EQ(out.to_floats(), std::vector<float>(2, 8192));
  }
}

/// Ranks clip by this sum, so any difference between their processors or thread counts would let them drift apart.
std::vector<float> squares_and_update(Device& device) {
  const std::vector<kernels::Segment> segments{{0, 8192, 0, true}, {8192, 8192, 0, true}, {16384, 8001, 0, true},
                                               {24576, 8192, 1},   {32768, 8192, 1},      {40960, 77, 2}};
  const std::array state{kernels::StepState{.loss_scale = 3, .gradient_factor = 0.3F}};
  const Tensor table = upload_bytes(device, segments);
  const Tensor step = upload_bytes(device, state);
  const Tensor gradients = upload(device, random_array({41088}, 1));
  const Tensor velocities = upload(device, random_array({41088}, 2));
  const Tensor results = upload(device, random_array({41088 + 6}, 3));
  const kernels::UpdateTarget target{table.data<kernels::Segment>(), 6, step.data<kernels::StepState>(),
                                     gradients.data<float>(), results.data<float>()};
  results.stream().launch(kernels::SegmentSquares{target.gradients, target.segments, 6, &target.state->loss_scale,
                                                  results.data<float>() + 41088});
  results.stream().launch(kernels::Update<kernels::SgdRule>{target, {0.1F, 0.9F, 0.01F}, velocities.data<float>()});
  return results.to_floats();
}

TEST_P(Kernels, TheUpdateHasTheSameBitsOnEveryKindOfProcessor) {
  const std::vector<float> expected = squares_and_update(*cpu::make_device({.simd = cpu::Simd::portable}));
  const std::vector<float> actual = squares_and_update(*GetParam().make());
  for (std::size_t i = 0; i < actual.size(); ++i) {
    // A GPU adds the squares in an order of its own, and no job has both kinds of device.
    ASSERT_NEAR(actual[i], expected[i], GetParam().is_gpu && i >= 41088 ? 1e-6 * expected[i] : 0) << i;
  }
}

TEST_P(Kernels, ColumnSumsOfEveryShape) {
  const auto device = GetParam().make();
  for (const Shape& shape :
       {Shape{0, 3}, Shape{9000, 1}, Shape{5000, 32}, Shape{700, 10}, Shape{40, 1000}, Shape{3, 701}}) {
    const Array matrix = on_grid(random_array(shape, 1), 1.0 / 64);
    Array expected({shape[1] + 1});
    for (std::int64_t i = 0; i < matrix.size(); ++i) expected[i % shape[1]] += matrix[i] / 2;
    const Tensor in = upload(*device, matrix, DType::fp16);
    const Tensor out = Tensor::zeros(*device, expected.shape);  // Its last value must stay as it is.
    out.stream().launch(kernels::ColumnSum{in.operand(), out.operand(), shape[0], shape[1], 0.5});
    EXPECT_EQ(download(out).values, expected.values) << to_string(shape);
  }
}

TEST_P(Kernels, MapsWriteTheirValuesAndNoOthers) {
  const auto device = GetParam().make();
  const Array first = on_grid(random_array({40}, 1), 1.0 / 8);
  const Array second = on_grid(random_array({40}, 2), 1.0 / 8);
  for (const DType type : {DType::fp32, DType::fp16, DType::bf16}) {
    for (const Range part : {Range{0, 5}, Range{8, 16}, Range{8, 19}, Range{3, 20}}) {
      const Tensor out = upload(*device, first, type);
      const Tensor own = upload(*device, second);
      const kernels::Operand place = out.operand() + part.begin;
      out.stream().launch(
          kernels::Binary<kernels::AddScaled>{place, own.operand() + part.begin, place, part.size, {3}});
      out.stream().launch(kernels::Unary<kernels::Multiply>{place, place, part.size, {6}});
      out.stream().launch(kernels::Unary<kernels::Divide>{place, place, part.size, {3}});
      Array expected = first;
      for (std::int64_t i = part.begin; i < part.end(); ++i) expected[i] = 2 * (first[i] + 3 * second[i]);
      EXPECT_EQ(download(out).values, expected.values);
    }
  }
}

TEST_P(Kernels, NormalizeTakesBytesOrFloats) {
  const auto device = GetParam().make();
  for (const std::int64_t period : {1, 3, 96, 5001}) {
    const std::int64_t count = 7 * period;
    const Array means = on_grid(random_array({period}, 1), 1.0 / 8);
    Array deviations({period});
    Array values({count});
    Array expected({count + 1});  // Its last value must stay as it is.
    std::vector<std::uint8_t> bytes(count);
    for (std::int64_t i = 0; i < count; ++i) {
      values[i] = bytes[i] = static_cast<std::uint8_t>(i * 37);
      deviations[i % period] = std::ldexp(1, static_cast<int>(i % period % 5) - 2);
      expected[i] = (values[i] / 64 - means[i % period]) / deviations[i % period];
    }
    const Tensor means_there = upload(*device, means);
    const Tensor deviations_there = upload(*device, deviations);
    for (const Tensor& in : {upload_bytes(*device, bytes), upload(*device, values)}) {
      for (const DType type : {DType::fp32, DType::fp16, DType::bf16}) {
        const Tensor out = Tensor::zeros(*device, expected.shape, type);
        out.stream().launch(kernels::Normalize{in.operand(), out.operand(), count, 64, means_there.data<float>(),
                                               deviations_there.data<float>(), period});
        EXPECT_TRUE(rounds_from(download(out), expected, type)) << period;
      }
    }
  }
}

TEST_P(Kernels, RepackTakesManyPiecesAtAnyAddress) {
  const auto device = GetParam().make();
  const Array values = on_grid(random_array({12000}, 1), 1.0 / 8);
  for (const auto& [from, to] : {std::pair(DType::fp32, DType::fp16), {DType::bf16, DType::fp32}}) {
    const Tensor in = upload(*device, values, from);
    const Tensor out = Tensor::zeros(*device, values.shape, to);
    std::vector<Range> parts{{0, 4100}, {4103, 0}, {4105, 4100}};
    for (std::int64_t i = 0; i < 300; ++i) parts.push_back({8300 + 12 * i, i % 11});
    std::vector<kernels::Repack::Piece> pieces;
    Array expected(values.shape);
    for (const Range part : parts) {
      pieces.push_back({(in.operand() + part.begin).data, (out.operand() + part.begin).data, part.size});
      for (std::int64_t i = part.begin; i < part.end(); ++i) expected[i] = values[i] * 0.75;
    }
    out.stream().launch(kernels::Repack{pieces, from, to, {3, 4}});
    EXPECT_EQ(download(out).values, expected.values);
  }
}

TEST_P(Kernels, RepackDividesIntegersTowardZeroAndKeepsAll64Bits) {
  const auto device = GetParam().make();
  const auto repacked = [&](const auto& values, DType type, kernels::Scale scale) {
    const Tensor there = upload_bytes(*device, values);
    const kernels::Repack::Piece piece{there.data(), there.data(), std::ssize(values)};
    there.stream().launch(kernels::Repack{{&piece, 1}, type, type, scale});
    auto result = values;
    std::memcpy(result.data(), there.to_bytes().data(), there.bytes());
    return result;
  };
  using Longs = std::vector<std::int64_t>;
  using Shorts = std::vector<std::int16_t>;
  EXPECT_EQ(repacked(Longs{7, -7, 9007199254740993 * 2}, DType::int64, {1, 2}), (Longs{3, -3, 9007199254740993}));
  EXPECT_EQ(repacked(Longs{INT64_MAX, INT64_MIN}, DType::int64, {4}), (Longs{INT64_MAX, INT64_MIN}));
  EXPECT_EQ(repacked(Shorts{7, -7}, DType::int16, {0.5}), (Shorts{3, -3}));
  EXPECT_EQ(repacked(std::vector{1e300}, DType::fp64, {1, 3}), std::vector{1e300 / 3});
}

TEST_P(Kernels, TheChecksumSeesAnyFlippedBitAndTwoFlippedSigns) {
  const auto device = GetParam().make();
  const Tensor table = upload_bytes(*device, std::array{kernels::Segment{0, 300}, kernels::Segment{304, 8}});
  const auto checksums = [&](const std::vector<std::uint32_t>& bits) {
    const Tensor weights = upload_bytes(*device, bits);
    const Tensor sums = Tensor::empty(*device, {2}, DType::int32);
    sums.stream().launch(kernels::SegmentChecksums{weights.data<float>(), table.data<kernels::Segment>(), 2,
                                                   sums.data<std::uint32_t>()});
    return std::pair(sums.rows({0, 1}).to_bytes(), sums.rows({1, 1}).to_bytes());
  };
  const std::vector<std::uint32_t> clean(312, 0x3F800000);
  const auto [first, second] = checksums(clean);
  for (unsigned bit = 0; bit <= 32; ++bit) {
    std::vector<std::uint32_t> changed = clean;
    changed[299 - 9 * bit] ^= 1U << std::min(bit, 31U);
    if (bit == 32) changed[0] ^= 1U << 31U;
    EXPECT_NE(checksums(changed).first, first) << bit;
    EXPECT_EQ(checksums(changed).second, second);
  }
}

TEST_P(Kernels, TheUpdateLeavesAnUnusedTensorAlone) {
  const auto device = GetParam().make();
  const Tensor table =
      upload_bytes(*device, std::array{kernels::Segment{0, 1, 0, true}, kernels::Segment{8, 1, 1, true}});
  const Tensor state = upload_bytes(*device, std::array{kernels::StepState{}});
  const Tensor usage = Tensor::from_floats(*device, {2}, std::array{0.0F, 0.25F});
  const Tensor all = Tensor::from_floats(*device, {48}, std::vector<float>(48, 1));
  auto* values = all.data<float>();
  const kernels::UpdateTarget target{table.data<kernels::Segment>(),
                                     2,
                                     state.data<kernels::StepState>(),
                                     values,
                                     values + 16,
                                     {},
                                     usage.data<float>()};
  all.stream().launch(kernels::Update<kernels::SgdRule>{target, {0.5F, 0.5F, 0.5F}, values + 32});
  std::vector<float> expected(48, 1);
  expected[16 + 8] = 0;
  expected[32 + 8] = 2;
  EXPECT_EQ(all.to_floats(), expected);
}

TEST_P(Kernels, AdamCountsOnlyTheStepsThatUpdateATensor) {
  const auto device = GetParam().make();
  const Tensor table = upload_bytes(*device, std::array{kernels::Segment{0, 1, 0}, kernels::Segment{8, 1, 1}});
  const Tensor corrections = Tensor::zeros(*device, {4}, DType::fp64);
  const Tensor all = Tensor::zeros(*device, {4, 16});
  all.rows({0, 1}).copy_from(Tensor::from_floats(*device, {16}, std::vector<float>(16, 3)));
  auto* values = all.data<float>();
  for (const auto& [skip, second_is_used] : {std::pair{true, 1.0F}, {false, 0.0F}, {true, 1.0F}, {false, 1.0F}}) {
    const Tensor state = upload_bytes(*device, std::array{kernels::StepState{.skip = skip}});
    const Tensor usage = Tensor::from_floats(*device, {2}, std::array{1.0F, second_is_used});
    const kernels::UpdateTarget target{table.data<kernels::Segment>(),
                                       2,
                                       state.data<kernels::StepState>(),
                                       values,
                                       values + 16,
                                       {},
                                       usage.data<float>()};
    all.stream().launch(kernels::ForEach<kernels::AdvanceBiasCorrections>{
        2, {target, corrections.data<kernels::BiasCorrection>(), 0.9, 0.99}});
    all.stream().launch(kernels::Update<kernels::AdamRule<true>>{
        target, {0.5F, 0.9, 0.99, 0, 0, corrections.data<kernels::BiasCorrection>()}, values + 32, values + 48});
  }
  // Under a constant gradient each step is the learning rate, if the bias correction is right.
  EXPECT_NEAR(all.to_floats()[16], -1, 1e-6);
  EXPECT_NEAR(all.to_floats()[24], -0.5, 1e-6);
}

TEST_P(Kernels, RangesAreThoseOfRoundingToFp16) {
  const auto device = GetParam().make();
  Array values = random_array({3000}, 1);
  for (std::int64_t i = 0; i < values.size(); ++i) values[i] = std::ldexp(values[i], static_cast<int>(i % 50) - 30);
  std::ranges::copy(std::array<double, 7>{0, 0x1p-25, 0x1.1p-25, 65519, -65520, INFINITY, NAN}, values.values.begin());
  std::vector<std::int64_t> expected(kernels::magnitude_count);
  for (const double value : values.values) {
    const double size = std::abs(value);
    const double rounded = std::isfinite(size) ? round_to(DType::fp16, size) : INFINITY;
    expected[size == 0             ? 0
             : rounded == 0        ? 1
             : std::isinf(rounded) ? 5
             : size < 0x1p-14      ? 2
             : size < 16384        ? 3
                                   : 4] += 2;
  }
  const Tensor there = upload(*device, values);
  const Tensor table = upload_bytes(*device, std::array{kernels::Segment{0, 3000}});
  const Tensor counts = Tensor::zeros(*device, {kernels::magnitude_count}, DType::int64);
  for (int step = 0; step < 2; ++step)
    there.stream().launch(
        kernels::SegmentRanges{there.data<float>(), table.data<kernels::Segment>(), 1, counts.data<std::int64_t>()});
  EXPECT_TRUE(std::ranges::equal(counts.to_bytes(), std::as_bytes(std::span(expected))));
}

TEST(Math, TheExponentialIsWithinTwoUnitsInTheLastPlace) {
  for (int step = -87000; step < 88000; step += 7) {
    const float x = static_cast<float>(step) / 1000;
    ASSERT_NEAR(kernels::exponential(x) / std::exp(double{x}), 1, 0x1p-22) << x;
  }
  EXPECT_EQ(kernels::exponential(0), 1);
  EXPECT_EQ(kernels::exponential(-INFINITY), 0);
  EXPECT_EQ(kernels::exponential(1000), INFINITY);
  EXPECT_TRUE(std::isnan(kernels::exponential(NAN)));
}

TEST_P(Kernels, TheStepDecisionNamesTheFirstBadTensorAmongMany) {
  const auto device = GetParam().make();
  std::vector<kernels::Segment> segments(1000);
  for (int i = 0; i < 1000; ++i) segments[i].tensor = i / 10;
  const Tensor table = upload_bytes(*device, segments);
  const Tensor state = upload_bytes(*device, std::array{kernels::StepState{.loss_scale = 8}});
  const auto decide = [&](const std::vector<float>& sums) {
    const Tensor there = Tensor::from_floats(*device, {1000}, sums);
    state.stream().launch(kernels::DecideStep{there.data<float>(),
                                              table.data<kernels::Segment>(),
                                              1000,
                                              there.data<float>(),
                                              {1, 64},
                                              25,
                                              state.data<kernels::StepState>()});
    kernels::StepState decision;
    state.stream().copy(&decision, state.data(), sizeof decision, Stream::Copy::to_host);
    state.stream().synchronize();
    return decision;
  };
  std::vector<float> sums(1000, 10);
  const kernels::StepState clean = decide(sums);
  EXPECT_TRUE(!clean.skip && clean.gradient_norm == 100 && clean.loss_scale == 8);
  EXPECT_FLOAT_EQ(clean.gradient_factor, 0.25F / 8);
  sums[770] = INFINITY;
  sums[611] = NAN;
  const kernels::StepState bad = decide(sums);
  EXPECT_TRUE(bad.skip && bad.first_bad_tensor == 61 && bad.loss_scale == 4);
}

/// Every value of the type, the midpoint to the next one, and the floats on both sides of that.
std::vector<float> rounding_edge_cases(DType type) {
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

TEST_P(Kernels, RoundToNearestEven) {
  const auto device = GetParam().make();
  for (const DType type : {DType::fp16, DType::bf16}) {
    const std::vector<float> cases = rounding_edge_cases(type);
    const std::vector<float> rounded = Tensor::from_floats(*device, {std::ssize(cases)}, cases).to(type).to_floats();
    for (std::size_t i = 0; i < cases.size(); ++i) {
      if (std::isnan(cases[i]) && std::isnan(rounded[i])) continue;
      ASSERT_EQ(rounded[i], round_to(type, cases[i])) << name_of(type) << ": " << cases[i];
    }
  }
}

TEST_P(Kernels, LeaveTheCallersFloatingPointModeAlone) {
  const auto device = GetParam().make();
  Tensor::zeros(*device, {100000}).to(DType::fp16);
  const volatile float smallest = 0x1p-149F;
  EXPECT_GT(smallest * 2, 0);
}

INSTANTIATE_TEST_SUITE_P(, Kernels, ::testing::ValuesIn(test_devices()),
                         [](const auto& each) { return each.param.name; });

}  // namespace
}  // namespace ringfuse::testing
