#include <cmath>

#include <ringfuse/core/autocast.hpp>
#include <ringfuse/core/device.hpp>
#include <ringfuse/core/kernels/kernel.hpp>
#include <ringfuse/core/ops/attention.hpp>
#include <ringfuse/core/ops/linear.hpp>
#include <ringfuse/core/ops/loss.hpp>

#include "core/ops/ops_fixture.hpp"
#include "support/errors.hpp"
#include "support/reference_layers.hpp"

// Tests each fused op against the composition of its parts.

namespace ringfuse::testing {
namespace {

using reference::Result;

/// Composes two references: `second` takes the value of `first`, and then `rest`. The gradients are those of the inputs
/// of `first`, and then those of `rest`.
Result compose(const Result& first, Arrays rest, const ReferenceOp& second) {
  rest.insert(rest.begin(), first.value);
  const Result last = second(rest);
  return {last.value, [=](const Array& dy) {
            const Arrays late = last.gradients(dy);
            Arrays all = first.gradients(late[0]);
            all.insert(all.end(), late.begin() + 1, late.end());
            return all;
          }};
}

Array sum_of(Array first, const Array& second) {
  for (std::int64_t i = 0; i < first.size(); ++i) first[i] += second[i];
  return first;
}

/// x + f(x, ...), where `branch` is f's result.
Result with_residual(const Array& x, const Result& branch) {
  return {sum_of(x, branch.value), [=](const Array& dy) {
            Arrays all = branch.gradients(dy);
            all[0] = sum_of(all[0], dy);
            return all;
          }};
}

Result addition(const Arrays& a) {
  return {sum_of(a[0], a[1]), [](const Array& dy) { return Arrays{dy, dy}; }};
}

std::vector<std::int32_t> spread_labels(std::int64_t classes, std::int64_t count) {
  std::vector<std::int32_t> labels(count);
  for (std::int64_t row = 0; row < count; ++row)
    labels[row] = static_cast<std::int32_t>(classes - 1 - row * 7 % classes);
  return labels;
}

TEST_P(Ops, GeluMlp) {
  allow_roundings();
  // Rows, width and hidden width. cuBLAS fuses none of the last three.
  for (const Shape& each : {Shape{9, 16, 40}, Shape{0, 8, 8}, Shape{1, 8, 16}, Shape{5, 7, 12}}) {
    check(
        {{each[0], each[1]}, {each[1], each[2]}, {each[2]}, {each[2], each[1]}, {each[1]}},
        [](const Variables& v) {
          return ops::gelu_mlp(v[0], {v[1], v[2]}, {v[3], v[4]});
        },
        [](const Arrays& a) {
          return compose(reference::then(reference::project(a[0], a[1], a[2]), reference::gelu), {a[3], a[4]},
                         [](const Arrays& b) { return reference::project(b[0], b[1], b[2]); });
        });
  }
}

TEST_P(Ops, LinearCrossEntropy) {
  allow_roundings();
  // Rows, width and classes. A GPU pads all but 128.
  for (const Shape& each : {Shape{6, 8, 10}, Shape{4, 16, 128}, Shape{3, 5, 1203}}) {
    const std::vector<std::int32_t> labels = spread_labels(each[2], each[0]);
    const float smoothing = each[1] == 8 ? 0.25F : 0;
    check(
        {{each[0], each[1]}, {each[2], each[1]}},
        [&](const Variables& v) {
          return ops::linear_cross_entropy(v[0], v[1], upload_labels(device(), labels), smoothing);
        },
        [&](const Arrays& a) {
          return reference::then(reference::linear(a[0], a[1], Array({each[2]})), [&](const Array& logits) {
            return reference::smoothed_cross_entropy(logits, labels, smoothing);
          });
        });
  }
}

// A GPU gives such long rows larger blocks. This tests the kernel without the product, which a library may add up in
// one long chain.
TEST_P(Ops, CrossEntropyLeavesTheGradientInALongPaddedRow) {
  constexpr std::int64_t classes = 16411;
  constexpr std::int64_t padding = 101;
  constexpr float scale = 0x1p14F;
  const Array logits = values({1, classes}, 2);
  const reference::Result expected = reference::cross_entropy(logits, {classes - 1});
  Array padded = logits;
  padded.values.resize(padded.shape[1] += padding, 50);
  const Tensor row = upload(device(), padded, type());
  const Tensor labels = upload_labels(device(), {classes - 1});
  const Tensor results = Tensor::empty(device(), {3});
  auto* first = results.data<float>();
  row.stream().launch(kernels::CrossEntropy{row.operand(), labels.data<std::int32_t>(), 1, classes, first, first + 1,
                                            first + 2, 0, padding, scale});
  EXPECT_TRUE(rounds_from(download(results.view(0, {})), expected.value, DType::fp32));
  Array gradient = expected.gradients(Array({}, {scale}))[0];
  gradient.values.resize(gradient.shape[1] += padding, 0);
  EXPECT_TRUE(rounds_from(download(row), gradient, type()));
}

TEST_P(Ops, LinearCrossEntropyOfNoRowsIsZero) {
  Parameter table(upload(device(), values({3, 2})));
  const Variable loss = ops::linear_cross_entropy(Variable(Tensor::empty(device(), {0, 2}, type())),
                                                  table.variable().to(type()), upload_labels(device(), {}));
  loss.backward();
  EXPECT_THAT(loss.value().to_floats(), ::testing::ElementsAre(0));
  EXPECT_EQ(table.gradient().to_floats(), std::vector<float>(6));
}

TEST_P(Ops, PaddingOfLogitsCountsAsNoFlops) {
  Parameter table(upload(device(), values({10, 8})));
  Parameter x(upload(device(), values({6, 8})));
  const double before = device().compute_stream().flops();
  ops::linear_cross_entropy(x.variable().to(type()), table.variable().to(type()),
                            upload_labels(device(), spread_labels(10, 6)))
      .backward();
  EXPECT_EQ(device().compute_stream().flops() - before, 3 * 2 * 6 * 10 * 8);
}

// Padding keeps it small: the last row starts past 2^31, but only the logits are ever touched.
TEST_P(Ops, CrossEntropyOfARowPastTwoToThe31) {
  if (type() != DType::bf16) return SUCCEED() << "one type shows it";
  constexpr std::int64_t row_size = (std::int64_t{1} << 30) + 8;
  const Tensor logits = Tensor::empty(device(), {3, row_size}, type());
  for (int row = 0; row < 3; ++row) logits.view(row * row_size, {2}).copy_from(upload(device(), {{2}, {0, 1.0 * row}}));
  const Tensor labels = upload_labels(device(), {0, 0, 0});
  const Tensor results = Tensor::empty(device(), {3, 3});
  auto* first = results.data<float>();
  logits.stream().launch(kernels::CrossEntropy{logits.operand(), labels.data<std::int32_t>(), 3, 2, first, first + 3,
                                               first + 6, 0, row_size - 2});
  const std::vector<float> losses = results.to_floats();
  for (int row = 0; row < 3; ++row) EXPECT_NEAR(losses[row], std::log(1 + std::exp(row)), 1e-6);
}

TEST_P(Ops, AddLayerNorm) {
  allow_roundings();
  const Autocast autocast{AutocastPolicy(type())};
  // The longest rows are too long for a GPU to add the parameters' terms on the way.
  for (const Shape& shape : {Shape{7, 40}, Shape{3, 5}, Shape{9, 768}, Shape{2, 4104}, Shape{0, 8}}) {
    for (const DType stream : {DType::fp32, type()}) {
      check(
          {shape, shape, {shape[1]}, {shape[1]}},
          [&](const Variables& v) {
            const auto [sum, norm] = ops::add_layer_norm(v[0].to(stream), ops::reshape(v[1], shape), v[2], v[3]);
            EXPECT_EQ(sum.type(), stream);
            // Backward takes the sum's two uses in either order.
            return (shape[0] % 3 == 0 ? ops::add(norm, ops::scale(sum, 1)) : ops::add(ops::scale(sum, 1), norm))
                .to(type());
          },
          [](const Arrays& a) {
            return compose(addition(a), {a[2], a[3]},
                           [](const Arrays& b) { return with_residual(b[0], reference::layer_norm(b)); });
          });
    }
  }
}

TEST_P(Ops, BatchNormOntoAnotherWhoseResultIsUsedTwice) {
  allow_roundings();
  for (const Shape& shape : {Shape{12, 16}, Shape{9, 5}}) {
    const Shape channels{shape[1]};
    const auto options = [&](Activation activation) {
      return ops::BatchNormOptions{
          upload(device(), values(channels)), upload(device(), values(channels)), true, {}, {}, activation};
    };
    check(
        {shape, channels, channels, shape, channels, channels},
        [&](const Variables& v) {
          const Variable y = ops::batch_norm(v[3], v[4], v[5], options(Activation::relu),
                                             ops::defer_batch_norm(v[0], v[1], v[2], options(Activation::none)));
          return ops::add(y, ops::gelu(y));
        },
        [](const Arrays& a) {
          const Result sum =
              compose(reference::batch_norm({a[0], a[1], a[2]}), {a[3], a[4], a[5]}, [](const Arrays& b) {
                const Result norm = reference::batch_norm({b[1], b[2], b[3], b[0]});
                return Result{norm.value, [=](const Array& dy) {
                                const Arrays all = norm.gradients(dy);
                                return Arrays{all[3], all[0], all[1], all[2]};
                              }};
              });
          return reference::then(reference::then(sum, reference::relu),
                                 [](const Array& y) { return with_residual(y, reference::gelu(y)); });
        });
  }
}

TEST_P(Ops, MaxPoolOfADeferredBatchNorm) {
  allow_roundings();
  for (const std::int64_t channels : {8, 3}) {
    check(
        {{2, channels, 7, 6}, {channels}, {channels}},
        [&](const Variables& v) {
          const Tensor zeros = Tensor::zeros(device(), {2, channels});
          return ops::pool_normalized(
              ops::defer_batch_norm(v[0], v[1], v[2], {zeros.view(0, {channels}), zeros.view(channels, {channels})}),
              {3, 2, 1}, Activation::relu);
        },
        [](const Arrays& a) {
          const Result last = reference::batch_norm({channels_last(a[0]), a[1], a[2]});
          const Result norm{channels_first(last.value), [=](const Array& dy) {
                              Arrays all = last.gradients(channels_last(dy));
                              all[0] = channels_first(all[0]);
                              return all;
                            }};
          return activate(reference::then(norm, [](const Array& y) { return reference::max_pool2d(y, 3, 2, 1); }),
                          Activation::relu);
        });
  }
}

TEST_P(Ops, AttentionOfRandomKinds) {
  if (on_tensor_cores()) allow_roundings();
  for (int round = 0; round < 12; ++round) {
    const std::int64_t key_heads = pick(1, 2);
    const ops::AttentionOptions options{
        key_heads * pick(1, 3), key_heads, round % 2 == 0, {round % 3 == 0 ? 0.5F : 0, Random(round), pick(0, 3)}};
    const std::int64_t batch = pick(1, 2);
    const std::int64_t length = round == 5 ? 70 : pick(1, 12);
    const std::int64_t size = round % 4 < 2 ? 8 : pick(1, 7);  // cuDNN fuses multiples of 8 alone.
    const Shape pairs{batch, options.heads * length * length};
    const Variable ones(upload(device(), {pairs, std::vector(element_count(pairs), 1.0)}));
    const Array kept = download(ops::dropout(ones, options.dropout).value());
    check(
        {{batch, length, (options.heads + 2 * key_heads) * size}},
        [&](const Variables& v) { return ops::attention(v[0], options); },
        [&](const Arrays& a) { return reference::attention(a[0], options.heads, key_heads, options.is_causal, kept); });
  }
  EXPECT_THAT(error_from([&] {
                ops::attention(Variable(Tensor::zeros(device(), {1, 2, 17})), {9, 4});
              }),
              Says("4 key heads", "9 heads"));
}

// A GPU pads the operands of a large product. With whole numbers, every sum is exact.
TEST_P(Ops, LargeProductsOfOddSizes) {
  const std::int64_t m = 1027;
  const std::int64_t n = 523;
  const std::int64_t k = 501;
  const Array a = on_grid(random_array({m, k}, 1), 1);
  const Array b = on_grid(random_array({k, n}, 2), 1);
  const Array bias = on_grid(random_array({n}, 3), 1);
  for (const bool transposes : {false, true}) {
    const Tensor first = upload(device(), transposes ? transposed(a) : a, type());
    const Tensor second = upload(device(), transposes ? transposed(b) : b, type());
    const Tensor third = upload(device(), bias, type());
    const Tensor out = Tensor::empty(device(), {m, n}, transposes ? DType::fp32 : type());
    out.stream().launch(kernels::Gemm{first.operand(), second.operand(), out.operand(), m, n, k, transposes, transposes,
                                      third.operand(), kernels::Gemm::Activation::relu});
    const std::vector<float> actual = out.to_floats();
    for (std::int64_t i = m * n - 1; i >= 0; i -= 97) {
      double sum = bias[i % n];
      for (std::int64_t j = 0; j < k; ++j) sum += a[i / n * k + j] * b[j * n + i % n];
      ASSERT_EQ(actual[i], std::max(sum, 0.0)) << "element " << i;
    }
  }
}

}  // namespace
}  // namespace ringfuse::testing
