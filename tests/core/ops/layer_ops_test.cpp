#include <algorithm>
#include <cmath>

#include <ringfuse/core/autocast.hpp>
#include <ringfuse/core/ops/attention.hpp>
#include <ringfuse/core/ops/embedding.hpp>
#include <ringfuse/core/ops/image.hpp>
#include <ringfuse/core/ops/linear.hpp>
#include <ringfuse/core/ops/loss.hpp>
#include <ringfuse/core/ops/lstm.hpp>
#include <ringfuse/core/ops/norm.hpp>

#include "core/ops/ops_fixture.hpp"
#include "support/errors.hpp"
#include "support/reference_layers.hpp"

namespace ringfuse::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::FloatEq;

std::vector<std::int32_t> ids_below(std::int64_t vocabulary, std::int64_t count) {
  std::vector<std::int32_t> ids;
  for (const double value : random_array({count}, 9).values)
    ids.push_back(static_cast<std::int32_t>(std::abs(value) * 1e4) % static_cast<std::int32_t>(vocabulary));
  return ids;
}

TEST_P(Ops, ProjectWithTheInputsFirst) {
  check(
      {{2, 9, 24}, {24, 13}, {13}}, [](const Variables& v) { return ops::project(v[0], v[1], v[2]); },
      [](const Arrays& a) { return reference::project(a[0], a[1], a[2]); });
}

TEST_P(Ops, Gelu) {
  for (const double bound : {0.1, 4.0, 200.0}) {
    check(
        {{531}}, [](const Variables& v) { return ops::gelu(v[0]); },
        [](const Arrays& a) { return reference::gelu(a[0]); }, bound);
  }
}

TEST_P(Ops, MeanPool2d) {
  for (const Shape& shape : {Shape{3, 16, 7, 7}, Shape{2, 5, 1, 3}, Shape{0, 8, 2, 2}}) {
    check(
        {shape}, [](const Variables& v) { return ops::mean_pool2d(v[0]); },
        [](const Arrays& a) { return reference::mean_pool2d(a[0]); });
  }
}

TEST_P(Ops, CrossEntropyWithSmoothedLabels) {
  for (const Shape& shape : {Shape{5, 10}, Shape{3, 1200}}) {
    const std::vector<std::int32_t> labels = ids_below(shape[1], shape[0]);
    check(
        {shape}, [&](const Variables& v) { return ops::cross_entropy(v[0], upload_labels(device(), labels), 0.25F); },
        [&](const Arrays& a) { return reference::smoothed_cross_entropy(a[0], labels, 0.25); }, 4);
  }
}

TEST_P(Ops, LayerNorm) {
  for (const Shape& shape : {Shape{2, 3, 24}, Shape{300, 128}, Shape{5, 37}, Shape{2, 1203}, Shape{0, 8}}) {
    check(
        {shape, {shape.back()}, {shape.back()}}, [](const Variables& v) { return ops::layer_norm(v[0], v[1], v[2]); },
        reference::layer_norm);
  }
}

TEST_P(Ops, LayerNormOnAResidualStreamInFp32) {
  allow_roundings();
  const Autocast autocast{AutocastPolicy(type())};
  check(
      {{7, 40}, {40}, {40}},
      [](const Variables& v) {
        const Variable stream = v[0].to(DType::fp32);
        const Variable normal = ops::layer_norm(stream, v[1], v[2]);
        EXPECT_EQ(normal.type(), type());
        return ops::add(stream, normal).to(type());
      },
      [](const Arrays& a) {
        const reference::Result norm = reference::layer_norm(a);
        const auto plus = [](Array sum, const Array& term) {
          for (std::int64_t i = 0; i < sum.size(); ++i) sum[i] += term[i];
          return sum;
        };
        return reference::Result{plus(norm.value, a[0]), [=](const Array& dy) {
                                   const Arrays all = norm.gradients(dy);
                                   return Arrays{plus(all[0], dy), all[1], all[2]};
                                 }};
      });
}

TEST_P(Ops, BatchNorm) {
  int round = 0;
  for (const Shape& shape : {Shape{9, 3}, Shape{4, 5, 16}, Shape{6, 520}, Shape{4500, 16}, Shape{30, 7}, Shape{0, 8}}) {
    const Shape channels{shape.back()};
    const Arrays running{values(channels), Array(channels, std::vector(channels[0], 0.75))};
    for (int turn = 0; turn < (shape[0] > 100 ? 1 : 3); ++turn, ++round) {
      const bool training = round % 5 != 4;
      const auto activation = static_cast<Activation>(round % 2);
      std::vector shapes{shape, channels, channels, shape};
      if (round % 4 < 2) shapes.pop_back();
      check(
          shapes,
          [&](const Variables& v) {
            return ops::batch_norm(v[0], v[1], v[2],
                                   {upload(device(), running[0]),
                                    upload(device(), running[1]),
                                    training,
                                    {},
                                    v.size() > 3 ? v[3] : Variable(),
                                    activation});
          },
          [&](const Arrays& a) {
            return activate(reference::batch_norm(a, training ? Arrays() : running), activation);
          });
    }
  }
}

TEST_P(Ops, BatchNormsRunningStatistics) {
  const Tensor mean = Tensor::zeros(device(), {1});
  const Tensor variance = Tensor::zeros(device(), {1});
  const Variable one(upload(device(), {{1}, {1}}));
  const auto run = [&](const std::vector<double>& x, DType stored) {
    return ops::batch_norm(Variable(upload(device(), {{std::ssize(x), 1}, x}, stored)), one, one, {mean, variance})
        .value()
        .to_floats();
  };
  // The squares of these do not fit fp32's precision, but their variance is found: 1, unbiased.
  EXPECT_THAT(run({9999, 10000, 10001}, DType::fp32)[2], ::testing::FloatNear(1 + std::sqrt(1.5F), 1e-4F));
  EXPECT_THAT(run({5}, type()), ElementsAre(1));
  run({}, type());
  run({1, INFINITY}, type());
  EXPECT_THAT(mean.to_floats(), ElementsAre(FloatEq(1000)));
  EXPECT_THAT(variance.to_floats(), ElementsAre(FloatEq(0.1F)));
}

TEST_P(Ops, Embedding) {
  for (const Shape& each : {Shape{2, 5, 9, 8}, Shape{3, 4, 300, 5}, Shape{30, 40, 7, 16}, Shape{0, 3, 4, 8}}) {
    const std::int64_t length = each[1];
    const std::vector<std::int32_t> ids = ids_below(each[2], each[0] * length);
    const Tensor there = upload_labels(device(), ids).reshape({each[0], length});
    const auto reference_op = [&](const Arrays& a) { return reference::embedding(a, ids, length); };
    check(
        {{each[2], each[3]}}, [&](const Variables& v) { return ops::embedding(there, v[0]); }, reference_op);
    check(
        {{each[2], each[3]}, {length + 2, each[3]}},
        [&](const Variables& v) { return ops::embedding(there, v[0], v[1]); }, reference_op);
  }
}

TEST_P(Ops, EmbeddingOfAnIdOutOfRange) {
  Parameter table(upload(device(), {{2, 1}, {3, 4}}));
  const Variable rows = ops::embedding(upload_labels(device(), {1, 2, -1}).reshape({1, 3}), table.variable());
  EXPECT_THAT(rows.value().to_floats(), ElementsAre(4, ::testing::IsNan(), ::testing::IsNan()));
  rows.backward(upload(device(), {{3}, {5, 6, 7}}));
  EXPECT_THAT(table.gradient().to_floats(), ElementsAre(0, 5));
}

TEST_P(Ops, CausalAttention) {
  if (on_tensor_cores()) allow_roundings();  // Of the weights, and of their gradient.
  // Batch, length, heads and their size. A GPU takes 1,029 heads in two groups.
  for (const Shape& each :
       {Shape{2, 5, 3, 4}, Shape{1, 1, 1, 8}, Shape{1, 70, 1, 32}, Shape{1, 33, 1, 72}, Shape{3, 90, 1, 3},
        Shape{1, 270, 1, 2}, Shape{3, 2, 343, 1}, Shape{0, 4, 2, 8}, Shape{1, 40, 2, 17}}) {
    check(
        {{each[0], each[1], 3 * each[2] * each[3]}},
        [&](const Variables& v) { return ops::causal_attention(v[0], each[2]); },
        [&](const Arrays& a) { return reference::attention(a[0], each[2], each[2], true); }, 2);
  }
}

TEST_P(Ops, CausalAttentionWithDropout) {
  if (on_tensor_cores()) allow_roundings();
  const ops::Dropout dropout{0.25F, Random(3), 5};
  const Array ones({2, 2 * 37 * 37}, std::vector(2 * 2 * 37 * 37, 1.0));
  const Array kept = download(ops::dropout(Variable(upload(device(), ones)), dropout).value());
  check(
      {{2, 37, 24}}, [&](const Variables& v) { return ops::causal_attention(v[0], 2, dropout); },
      [&](const Arrays& a) { return reference::attention(a[0], 2, 2, true, kept); });
}

TEST_P(Ops, CausalAttentionWithHugeScores) {
  // Both queries prefer the first key by 10^5, which fp16 cannot hold.
  const Variable qkv(upload(device(), {{1, 2, 3}, {256, 256, 5, 256, -256, 7}}, type()));
  EXPECT_THAT(ops::causal_attention(qkv, 1).value().to_floats(), ElementsAre(5, 5));
}

TEST_P(Ops, Lstm) {
  allow_roundings();  // Of the gates and the states.
  // Batch, length, inputs and width.
  for (const Shape& each :
       {Shape{2, 4, 3, 5}, Shape{1, 1, 2, 8}, Shape{35, 3, 2, 6}, Shape{3, 3, 4, 70}, Shape{0, 3, 2, 4}}) {
    const std::int64_t gates = 4 * each[3];
    check(
        {{each[0], each[1], each[2]}, {gates, each[2]}, {gates, each[3]}, {gates}, {gates}},
        [](const Variables& v) {
          return ops::lstm(v[0], {v[1], v[2], v[3], v[4]});
        },
        [](const Arrays& a) { return reference::lstm(a); }, 0.5);
  }
}

TEST_P(Ops, LstmOnTokensWithFewerAndMoreRowsInItsTable) {
  allow_roundings();
  for (const std::int64_t vocabulary : {5, 30}) {
    const std::vector<std::int32_t> ids = ids_below(vocabulary, 12);
    check(
        {{vocabulary, 3}, {16, 3}, {16, 4}, {16}, {16}},
        [&](const Variables& v) {
          return ops::lstm(upload_labels(device(), ids).reshape({3, 4}), v[0], {v[1], v[2], v[3], v[4]});
        },
        [&](const Arrays& a) { return reference::lstm(a, ids, 4); });
  }
}

TEST_P(Ops, DropoutKeepsItsShareWhereverTheBatchIsCut) {
  Parameter ones(upload(device(), {{8, 5001}, std::vector(40008, 1.0)}));
  const Variable dropped = ops::dropout(ones.variable().to(type()), {0.75F, Random(1)});
  const std::vector<float> all = dropped.value().to_floats();
  EXPECT_EQ(std::ranges::count(all, 0) + std::ranges::count(all, 4), 40008);
  EXPECT_NEAR(std::ranges::count(all, 4), 10002, 4 * 87);  // Four standard deviations.
  dropped.backward(ones.value());
  EXPECT_EQ(ones.gradient().to_floats(), all);

  const Variable last_rows(ones.value().rows({5, 3}));
  EXPECT_EQ(ops::dropout(last_rows, {0.75F, Random(1), 5}).value().to_floats(),
            std::vector(all.begin() + 25005, all.end()));
  EXPECT_NE(ops::dropout(last_rows, {0.75F, Random(2), 5}).value().to_floats(),
            std::vector(all.begin() + 25005, all.end()));
}

TEST_P(Ops, LayersNameTheShapesThatDoNotFit) {
  const auto zeros = [&](const Shape& shape) { return Variable(Tensor::zeros(device(), shape, type())); };
  const Tensor ids = Tensor::zeros(device(), {1, 5}, DType::int32);
  EXPECT_THAT(error_from([&] { ops::layer_norm(zeros({2, 3}), zeros({3}), zeros({4})); }), Says("layer_norm", "[4]"));
  EXPECT_THAT(error_from([&] { ops::batch_norm(zeros({2, 3}), zeros({3}), zeros({3}), {}); }), Says("batch_norm"));
  EXPECT_THAT(error_from([&] { ops::causal_attention(zeros({1, 2, 12}), 3); }), Says("[1, 2, 12]", "3 heads"));
  EXPECT_THAT(error_from([&] { ops::embedding(ids, zeros({9, 2}), zeros({4, 2})); }), Says("[1, 5]", "[4, 2]"));
  EXPECT_THAT(error_from([&] {
                ops::lstm(zeros({1, 2, 3}), {zeros({8, 4}), zeros({8, 2}), zeros({8}), zeros({8})});
              }),
              Says("lstm", "[8, 4]"));
  EXPECT_THAT(error_from([&] { ops::dropout(zeros({2}), {1}); }), Says("dropout", "below 1"));
}

}  // namespace
}  // namespace ringfuse::testing
