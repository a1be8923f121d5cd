#include <cmath>

#include "support/array.hpp"
#include "support/devices.hpp"

// What the ops and the optimizer do not reach by themselves.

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

class Kernels : public ::testing::TestWithParam<TestDevice> {};

TEST_P(Kernels, GemmInEveryOrientation) {
  const auto device = GetParam().make();
  for (const DType type : {DType::fp32, DType::fp16, DType::bf16}) {
    for (const Shape& mnk : {Shape{5, 7, 3}, Shape{1, 9, 4}, Shape{6, 1, 1}, Shape{3, 2, 0}, Shape{9, 260, 1030}}) {
      for (int orientation = 0; orientation < 4; ++orientation) {
        const Array a = random_array({mnk[0] * mnk[2]}, 1, type);
        const Array b = random_array({mnk[1] * mnk[2]}, 2, type);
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
  const auto upload_bytes = [&](std::span<const std::byte> bytes) {
    return Tensor::from_bytes(device, {std::ssize(bytes)}, DType::uint8, bytes);
  };
  const Tensor table = upload_bytes(std::as_bytes(std::span(segments)));
  const Tensor step = upload_bytes(std::as_bytes(std::span(state)));
  const Tensor gradients = upload(device, random_array({41088}, 1));
  const Tensor velocities = upload(device, random_array({41088}, 2));
  const Tensor results = upload(device, random_array({41088 + 6}, 3));
  const kernels::UpdateTarget target{table.data<kernels::Segment>(), 6, step.data<kernels::StepState>(),
                                     gradients.data<float>(), results.data<float>()};
  results.stream().launch(
      kernels::SegmentSquares{target.gradients, target.segments, 6, target.state, results.data<float>() + 41088});
  results.stream().launch(kernels::SgdUpdate{target, velocities.data<float>(), 0.1F, 0.9F, 0.01F});
  return results.to_floats();
}

TEST_P(Kernels, TheUpdateHasTheSameBitsOnEveryKindOfProcessor) {
  EXPECT_EQ(squares_and_update(*GetParam().make()), squares_and_update(*test_devices()[0].make()));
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
