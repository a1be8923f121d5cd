#include <cmath>
#include <optional>
#include <random>

#include <ringfuse/core/cpu/device.hpp>
#include <ringfuse/core/cpu/onednn_kernels.hpp>
#include <ringfuse/core/cpu/unfolded_convolution.hpp>
#include <ringfuse/core/kernels/kernel.hpp>

#include "support/array.hpp"
#include "support/devices.hpp"

// The CPU's products and convolutions, at the edges of their blocks.

namespace ringfuse::testing {
namespace {

using kernels::Gemm;

/// A product on values whose sums are exact in fp32.
struct ExactProduct {
  ExactProduct(const Gemm& sizes, DType input_type, std::int64_t gap, std::uint64_t seed, bool with_bias = true)
      : gemm(sizes), type(input_type), has_bias(with_bias) {
    gemm.given_a_strides = {(gemm.transpose_a ? gemm.m : gemm.k) + gap};
    gemm.given_b_strides = {(gemm.transpose_b ? gemm.k : gemm.n) + gap};
    // The last row has no gap, so that AddressSanitizer sees any read past it.
    const auto stored = [&](std::int64_t rows, std::int64_t stride) {
      return on_grid(random_array({rows * stride - gap}, ++seed), 1.0 / 16);
    };
    a = stored(gemm.transpose_a ? gemm.k : gemm.m, gemm.a_strides().row);
    b = stored(gemm.transpose_b ? gemm.n : gemm.k, gemm.b_strides().row);
    bias = has_bias ? on_grid(random_array({gemm.n}, ++seed), 1.0 / 16) : Array({gemm.n});
  }

  std::vector<double> expected(DType out_type) const {
    const std::int64_t a_stride = gemm.a_strides().row;
    const std::int64_t b_stride = gemm.b_strides().row;
    std::vector<double> out;
    for (std::int64_t row = 0; row < gemm.m; ++row) {
      for (std::int64_t column = 0; column < gemm.n; ++column) {
        double sum = bias[column];
        for (std::int64_t i = 0; i < gemm.k; ++i) {
          sum += a[gemm.transpose_a ? i * a_stride + row : row * a_stride + i] *
                 b[gemm.transpose_b ? column * b_stride + i : i * b_stride + column];
        }
        out.push_back(round_to(out_type, gemm.activation == Gemm::Activation::relu ? std::max(sum, 0.0) : sum));
      }
    }
    return out;
  }

  void check(Device& device, DType out_type, const std::function<void(const Gemm&)>& run) const {
    const std::array inputs{upload(device, a, type), upload(device, b, type), upload(device, bias, type)};
    const Tensor out = upload(device, {{gemm.m * gemm.n}, std::vector<double>(gemm.m * gemm.n, NAN)}, out_type);
    Gemm given = gemm;
    given.a = inputs[0].operand();
    given.b = inputs[1].operand();
    if (has_bias) given.bias = inputs[2].operand();
    given.out = out.operand();
    run(given);
    EXPECT_TRUE(download(out).values == expected(out_type))
        << to_string(Shape{gemm.m, gemm.n, gemm.k}) << ", transposed " << gemm.transpose_a << gemm.transpose_b << ", "
        << name_of(type) << " to " << name_of(out_type);
  }

  Gemm gemm;
  DType type;
  bool has_bias;
  Array a;
  Array b;
  Array bias;
};

/// Each has up to two long sides, which span several blocks.
Gemm random_sizes(int round, std::mt19937_64& generator) {
  const auto side = [&](bool is_long, std::uint64_t longest) {
    const auto size = static_cast<std::int64_t>(is_long ? longest - generator() % 200 : 1 + generator() % 24);
    return generator() % 3 == 0 ? round_up(size, 16) : size;
  };
  const int kind = round / 12 % 5;
  Gemm gemm{.m = side(kind == 1 || kind == 4, 1000),
            .n = side(kind == 2, 1300),
            .k = side(kind >= 3, 720),
            .transpose_a = round % 2 == 0,
            .transpose_b = round / 2 % 2 == 0,
            .activation = generator() % 2 == 0 ? Gemm::Activation::relu : Gemm::Activation::none};
  if (kind == 4) gemm.n = 1;  // To keep the reference quick.
  return gemm;
}

class CpuDense : public ::testing::TestWithParam<cpu::Simd> {
 protected:
  void SetUp() override {
    if (const std::string reason = skip_reason_for(GetParam()); !reason.empty()) GTEST_SKIP() << reason;
  }

  static std::unique_ptr<Device> device_with(int threads) { return cpu::make_device({threads, GetParam()}); }
};

TEST_P(CpuDense, ProductsAreExactAtEveryEdge) {
  const std::array devices{device_with(1), device_with(3)};
  std::mt19937_64 generator;
  for (int round = 0; round < 60; ++round) {
    Device& device = *devices[generator() % 2];
    const DType type = std::array{DType::fp32, DType::fp16, DType::bf16}[round % 3];
    const ExactProduct product(random_sizes(round, generator), type, static_cast<std::int64_t>(generator() % 3), round);
    product.check(device, generator() % 3 == 0 ? DType::fp32 : type,
                  [&](const Gemm& gemm) { device.compute_stream().launch(gemm); });
  }
}

TEST_P(CpuDense, ThreadsShareTheLongSumsOfAWeightsGradient) {
  for (const int threads : {2, 7}) {
    const auto device = device_with(threads);
    for (const DType type : {DType::fp32, DType::bf16}) {
      const Gemm sizes{.m = 23, .n = 33, .k = 2501, .transpose_a = true, .transpose_b = threads == 2};
      const ExactProduct product(sizes, type, /*gap=*/1, threads, /*with_bias=*/false);
      product.check(*device, DType::fp32, [&](const Gemm& gemm) { device->compute_stream().launch(gemm); });
    }
  }
}

// Only processors with AMX choose this kernel, so it is called directly.
TEST(OneDnnGemm, IsExactAtEveryEdge) {
  const auto device = cpu::make_device();
  const cpu::Team team{1, cpu::best_simd()};
  const auto run = cpu::make_onednn_gemm(team, device->memory());
  std::mt19937_64 generator;
  for (int round = 0; round < 12; ++round) {
    Gemm sizes = random_sizes(round, generator);
    if (round < 2) sizes = {.m = 300, .n = 520, .k = 2, .transpose_a = round == 0};  // Several bands of rows.
    const ExactProduct product(sizes, team.multiplies_bf16() ? DType::bf16 : DType::fp32, round % 3, round);
    product.check(*device, round % 5 == 4 ? DType::fp32 : DType::bf16, run);
  }
}

/// Calls `visit(in, out, weight)` with the indices of each term of a convolution.
template <class Visit>
void for_each_term(const kernels::Convolution& conv, const Visit& visit) {
  const kernels::WindowGeometry& images = conv.images;
  for (std::int64_t place = 0; place < images.batch * images.out_pixels(); ++place) {
    for (std::int64_t tap = 0; tap < images.taps(); ++tap) {
      std::int64_t pixel = place / images.out_pixels();
      std::int64_t places = images.out_pixels();
      std::int64_t taps = images.taps();
      bool is_inside = true;
      for (const kernels::WindowAxis& axis : {images.depth, images.height, images.width}) {
        places /= axis.places;
        taps /= axis.size;
        const std::int64_t position =
            place / places % axis.places * axis.stride + tap / taps % axis.size * axis.dilation - axis.padding;
        is_inside = is_inside && position >= 0 && position < axis.length;
        pixel = pixel * axis.length + position;
      }
      for (std::int64_t pair = 0; is_inside && pair < conv.filters * images.channels; ++pair) {
        const std::int64_t filter = pair / images.channels;
        const std::int64_t channel = pair % images.channels;
        visit(pixel * images.channels + channel, place * conv.filters + filter,
              (filter * images.taps() + tap) * images.channels + channel);
      }
    }
  }
}

// Called directly, so that few channels will do.
TEST_P(CpuDense, UnfoldedConvolutionsAreExactForAnyWindow) {
  std::mt19937_64 generator;
  const auto pick = [&](std::int64_t lowest, std::uint64_t choices) {
    return lowest + static_cast<std::int64_t>(generator() % choices);
  };
  const auto random_axis = [&](std::uint64_t dilations) {
    kernels::WindowAxis axis{
        .size = pick(1, 3), .stride = pick(1, 3), .padding = pick(0, 3), .dilation = pick(1, dilations)};
    axis.length = axis.span() + pick(0, 4);
    axis.places = (axis.length + 2 * axis.padding - axis.span()) / axis.stride + 1;
    return axis;
  };
  for (int round = 0; round < 24; ++round) {
    const cpu::Team team{1 + round % 2 * 2, GetParam()};
    const auto device = device_with(team.threads);
    const DType type = std::array{DType::fp32, DType::fp16, DType::bf16}[round % 3];
    kernels::Convolution conv{.images = {pick(1, 3), pick(1, 4), random_axis(2), random_axis(2), random_axis(1)},
                              .filters = pick(1, 4)};
    kernels::WindowGeometry& images = conv.images;
    if (round < 4) images.batch = 1 + 3300 / images.out_pixels();  // Several pieces.
    const auto values = [&](std::int64_t count) { return on_grid(random_array({count}, generator()), 1.0 / 16); };
    const Array x = values(images.batch * images.in_pixels() * images.channels);
    const Array weight = values(conv.weight_size());
    const Array upstream = values(images.batch * images.out_pixels() * conv.filters);
    Array y(upstream.shape);
    Array gradient(weight.shape);
    for_each_term(conv, [&](std::int64_t in, std::int64_t out, std::int64_t tap) {
      y[out] += x[in] * weight[tap];
      gradient[tap] += x[in] * upstream[out];
    });

    const std::array stored{upload(*device, x, type), upload(*device, weight, type), upload(*device, upstream, type)};
    const Tensor out = upload(*device, upstream, DType::fp32);
    conv.input = stored[0].operand();
    conv.weight = stored[1].operand();
    conv.output = out.operand();
    cpu::convolve_unfolded(team, device->memory(), conv);
    EXPECT_TRUE(download(out).values == y.values) << round;

    const Tensor written = upload(*device, weight, round % 4 < 2 ? DType::fp32 : type);
    conv.pass = kernels::Convolution::Pass::weight_gradient;
    conv.weight = written.operand();
    conv.output = stored[2].operand();
    cpu::convolve_unfolded(team, device->memory(), conv);
    for (double& each : gradient.values) each = round_to(written.type(), each);
    EXPECT_TRUE(download(written).values == gradient.values) << round;
  }
}

TEST_P(CpuDense, ASamplesBitsDependNeitherOnTheBatchNorOnTheThreads) {
  constexpr std::int64_t side = 9;
  constexpr std::int64_t channels = 32;
  constexpr std::int64_t size = side * side * channels;
  constexpr std::int64_t filters = 64;
  const auto last_sample = [&](int threads, std::int64_t batch, DType type, std::optional<kernels::WindowAxis> axis) {
    const auto device = device_with(threads);
    const Tensor x = upload(*device, random_array({7, size}, 1), type).rows({7 - batch, batch});
    const Tensor weight = upload(*device, random_array({filters, size}, 2), type);
    const Tensor y = Tensor::empty(*device, {batch, axis ? axis->places * axis->places * filters : filters});
    if (axis) {
      y.stream().launch(kernels::Convolution{.images = {batch, channels, {}, *axis, *axis},
                                             .filters = filters,
                                             .input = x.operand(),
                                             .weight = weight.operand(),
                                             .output = y.operand()});
    } else {
      y.stream().launch(Gemm{x.operand(), weight.operand(), y.operand(), batch, filters, size, false, true});
    }
    return y.rows({batch - 1, 1}).to_floats();
  };
  for (const DType type : {DType::fp32, DType::fp16}) {
    EXPECT_EQ(last_sample(1, 1, type, {}), last_sample(3, 7, type, {}));
    // Without SIMD, convolutions are oneDNN's.
    if (GetParam() == cpu::Simd::portable) continue;
    for (const kernels::WindowAxis& axis : {kernels::WindowAxis{side, side, 3, 1, 1}, {side, 5, 1, 2}})
      EXPECT_EQ(last_sample(1, 1, type, axis), last_sample(3, 7, type, axis));
  }
}

INSTANTIATE_TEST_SUITE_P(, CpuDense, ::testing::Values(cpu::Simd::portable, cpu::Simd::avx2, cpu::Simd::avx512),
                         [](const auto& each) { return std::string(name_of(each.param)); });

}  // namespace
}  // namespace ringfuse::testing
