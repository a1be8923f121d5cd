#include <cmath>

#include <ringfuse/core/ops/linear.hpp>
#include <ringfuse/core/ops/loss.hpp>
#include <ringfuse/core/ops/regression_loss.hpp>

#include "core/ops/ops_fixture.hpp"
#include "support/errors.hpp"

namespace ringfuse::testing {
namespace {

TEST_P(Ops, Linear) {
  check_linear({2, 3, 5}, 4, Activation::none);
  check_linear({1, 1}, 1, Activation::none);
  check_linear({0, 7}, 3, Activation::relu);
  for (int round = 0; round < 8; ++round) check_linear({pick(1, 20), pick(1, 70)}, pick(1, 40), pick_activation());
}

TEST_P(Ops, LinearAcrossTiles) {
  check_linear({3, 1100}, 530, Activation::relu);
  check_linear({1100, 20}, 140, Activation::none);
}

TEST_P(Ops, LinearOnRowsOfWholeVectors) {
  for (const std::int64_t rows : {1, 3, 19, 64}) {
    check_linear({rows, 56}, 8, Activation::none);
    check_linear({rows, 1104}, 40, Activation::none);
  }
}

TEST_P(Ops, LinearWithoutBias) {
  check(
      {{3, 5}, {4, 5}}, [](const Variables& v) { return ops::linear(v[0], v[1]); },
      [](const Arrays& a) { return reference::linear(a[0], a[1], Array({4})); });
}

TEST_P(Ops, Conv2d) {
  check_conv({2, 1, 6, 6}, 32, 3, {.padding = 1});
  check_conv({2, 32, 4, 4}, 64, 3, {.padding = 1});
  check_conv({1, 3, 9, 9}, 8, 7, {.stride = 2, .padding = 3});
  check_conv({0, 2, 4, 4}, 3, 3, {});
  for (int round = 0; round < 8; ++round) {
    const std::int64_t size = pick(1, 3);
    check_conv({pick(1, 3), pick(1, 20), pick(3, 7), pick(3, 7)}, pick(1, 20), size,
               {pick(1, 2), pick(0, size / 2), pick_activation()});
  }
}

TEST_P(Ops, Conv2dByWinograd) {
  check_conv({4, 16, 21, 22}, 16, 3, {.padding = 1});  // Several blocks of tiles.
  check_conv({1, 272, 3, 3}, 80, 3, {.padding = 1});   // Several chunks of filters.
  for (std::int64_t padding = 0; padding < 3; ++padding)
    check_conv({pick(1, 2), 16 * pick(1, 2), pick(5, 8), pick(5, 8)}, 16 * pick(1, 3), 3, {.padding = padding});
}

TEST_P(Ops, Conv2dByUnfolding) {
  check_conv({2, 33, 4, 5}, 512, 3, {2, 1, Activation::relu});
  check_conv({2, 32, 7, 6}, 65, 1, {.stride = 2});
}

TEST_P(Ops, Conv2dAsANarrowShortcut) {
  for (const std::int64_t channels : {1, 2, 7, 12}) check_conv({3, channels, 32, 32}, 4, 1, {.stride = 2});
}

TEST_P(Ops, Conv2dAcrossGroupsOfImages) { check_conv({11, 2, 60, 60}, 12, 2, {}); }

TEST_P(Ops, Conv2dWithoutBias) {
  expect_a_convolution();
  check(
      {{2, 3, 5, 5}, {4, 3, 3, 3}}, [](const Variables& v) { return ops::conv2d(v[0], v[1], {}); },
      [](const Arrays& a) { return reference::conv2d(a[0], a[1], Array({4}), 1, 0); });
}

TEST_P(Ops, Conv2dWithFrozenWeights) {
  expect_a_convolution();
  const Array weight = values({4, 3, 3, 3});
  const Variable frozen(upload(device(), channels_last(weight), type()));
  check(
      {{2, 3, 5, 5}, {4}}, [&](const Variables& v) { return ops::conv2d(v[0], frozen, v[1]); },
      [&](const Arrays& a) {
        const reference::Result all = reference::conv2d(a[0], weight, a[1], 1, 0);
        return reference::Result{all.value, [all](const Array& dy) {
                                   return Arrays{all.gradients(dy)[0], all.gradients(dy)[2]};
                                 }};
      });
}

TEST_P(Ops, MaxPool2d) {
  check_pool({6, 32, 14, 14}, {2, 2, 0}, Activation::relu);
  check_pool({2, 3, 7, 5}, {2, 2, 0}, Activation::none);
  check_pool({1, 2, 15, 16}, {15, 1, 0}, Activation::none);
  check_pool({0, 2, 4, 4}, {2, 2, 0}, Activation::none);
  for (int round = 0; round < 16; ++round) {
    const std::int64_t size = pick(1, 4);
    check_pool({pick(1, 3), pick(1, 20), pick(4, 9), pick(4, 9)}, {size, pick(1, 3), pick(0, size / 2)},
               pick_activation());
  }
}

TEST_P(Ops, Relu) {
  for (const std::int64_t count : {0, 1, 513, 70001}) {
    check(
        {{count}}, [](const Variables& v) { return ops::relu(v[0]); },
        [](const Arrays& a) { return reference::relu(a[0]); });
  }
}

TEST_P(Ops, Add) {
  check(
      {{37, 19}, {37, 19}}, [](const Variables& v) { return ops::add(v[0], v[1]); },
      [](const Arrays& a) {
        Array sum = a[0];
        for (std::int64_t i = 0; i < sum.size(); ++i) sum[i] += a[1][i];
        return reference::Result{sum, [](const Array& dy) { return Arrays{dy, dy}; }};
      });
}

/// A function of each value, with its derivative.
reference::Result each_value(const Array& x, double (*function)(double), double (*slope)(double)) {
  Array y = x;
  for (double& value : y.values) value = function(value);
  return {y, [x, slope](Array gradient) {
            for (std::int64_t i = 0; i < x.size(); ++i) gradient[i] *= slope(x[i]);
            return Arrays{gradient};
          }};
}

TEST_P(Ops, TanhAndScale) {
  for (const std::int64_t count : {0, 1, 513, 70001}) {
    check(
        {{count}}, [](const Variables& v) { return ops::tanh(v[0]); },
        [](const Arrays& a) {
          return each_value(
              a[0], [](double x) { return std::tanh(x); }, [](double x) { return std::pow(std::cosh(x), -2); });
        },
        4);
    check(
        {{count}}, [](const Variables& v) { return ops::scale(v[0], -1.5F); },
        [](const Arrays& a) {
          return each_value(
              a[0], [](double x) { return -1.5 * x; }, [](double) { return -1.5; });
        });
  }
}

TEST_P(Ops, SigmoidAbsExpAndLog) {
  const auto check_each = [&](const OpUnderTest& op, double (*function)(double), double (*slope)(double)) {
    check(
        {{513}}, [&](const Variables& v) { return op(v).to(type()); },
        [=](const Arrays& a) { return each_value(a[0], function, slope); }, 4);
  };
  check_each([](const Variables& v) { return ops::sigmoid(v[0]); }, [](double x) { return 1 / (1 + std::exp(-x)); },
             [](double x) { return 1 / (2 + 2 * std::cosh(x)); });
  check_each([](const Variables& v) { return ops::exp(v[0]); }, [](double x) { return std::exp(x); },
             [](double x) { return std::exp(x); });
  check_each([](const Variables& v) { return ops::abs(v[0]); }, [](double x) { return std::abs(x); },
             [](double x) { return x == 0 ? 0 : std::copysign(1.0, x); });
  check_each([](const Variables& v) { return ops::log(ops::exp(v[0].to(DType::fp32))); }, [](double x) { return x; },
             [](double) { return 1.0; });
}

TEST_P(Ops, SubtractAndMean) {
  for (const Shape& shape : {Shape{37, 19}, Shape{0, 3}}) {
    const double count = std::max<double>(1, static_cast<double>(element_count(shape)));
    check(
        {shape, shape},
        [](const Variables& v) { return ops::mean(ops::subtract(v[0].to(DType::fp32), v[1].to(DType::fp32))); },
        [&](const Arrays& a) {
          double sum = 0;
          for (std::int64_t i = 0; i < a[0].size(); ++i) sum += a[0][i] - a[1][i];
          return reference::Result{Array({}, {sum / count}), [&](const Array& dy) {
                                     const auto filled = [&](double value) {
                                       return Array(shape, std::vector(element_count(shape), value));
                                     };
                                     return Arrays{filled(dy[0] / count), filled(-dy[0] / count)};
                                   }};
        });
  }
}

TEST_P(Ops, Multiply) {
  const auto times = [](Array x, const Array& y) {
    for (std::int64_t i = 0; i < x.size(); ++i) x[i] *= y[i];
    return x;
  };
  for (const Shape& shape : {Shape{37, 19}, Shape{0, 3}}) {
    check(
        {shape, shape}, [](const Variables& v) { return ops::multiply(v[0], v[1]); },
        [&](const Arrays& a) {
          return reference::Result{times(a[0], a[1]), [&, a](const Array& dy) {
                                     return Arrays{times(dy, a[1]), times(dy, a[0])};
                                   }};
        });
  }
}

TEST_P(Ops, ReshapeAndFlatten) {
  const auto as_rows = [](const Arrays& a) {
    return reference::Result{Array({2, 12}, a[0].values), [](const Array& dy) {
                               return Arrays{Array({2, 3, 4}, dy.values)};
                             }};
  };
  check(
      {{2, 3, 4}},
      [](const Variables& v) {
        return ops::reshape(v[0], {2, 12});
      },
      as_rows);
  check(
      {{2, 3, 4}}, [](const Variables& v) { return ops::flatten(v[0]); }, as_rows);
  check(
      {{2, 3, 4, 5}}, [](const Variables& v) { return ops::flatten(v[0]); },
      [](const Arrays& a) { return reference::flatten(a[0]); });
}

TEST_P(Ops, MeanSquaredError) {
  for (const Shape& shape : {Shape{5, 3}, Shape{1, 1}, Shape{300, 41}, Shape{0, 4}}) {
    const Array targets = values(shape);
    const double count = std::max<double>(1, static_cast<double>(targets.size()));
    check(
        {shape}, [&](const Variables& v) { return ops::mean_squared_error(v[0], upload(device(), targets)); },
        [&](const Arrays& a) {
          Array errors = a[0];
          for (std::int64_t i = 0; i < errors.size(); ++i) errors[i] -= targets[i];
          const double mean = std::pow(distance(a[0], targets), 2) / count;
          return reference::Result{Array({}, {mean}), [errors, count](const Array& dy) {
                                     Array gradient = errors;
                                     for (double& value : gradient.values) value *= 2 * dy[0] / count;
                                     return Arrays{gradient};
                                   }};
        });
  }
}

TEST_P(Ops, RegressionLossesMaskMissingTargets) {
  using Kind = kernels::ErrorFunction::Kind;
  // The outputs lie within 8 of zero, so that rounding cannot move an error across the kink of L1.
  Array targets = values({7, 3});
  for (std::int64_t i = 0; i < targets.size(); ++i) targets[i] = i % 3 == 1 ? NAN : i % 2 == 0 ? 8 : -32;
  static constexpr double known = 14;
  constexpr double delta = 16;
  for (const Kind kind : {Kind::squared, Kind::absolute, Kind::huber}) {
    check(
        {{7, 3}},
        [&](const Variables& v) {
          return ops::regression_loss(v[0], upload(device(), targets), {kind, delta, true}, 14.0F / 21);
        },
        [&](const Arrays& a) {
          Array slopes = a[0];
          double sum = 0;
          for (std::int64_t i = 0; i < slopes.size(); ++i) {
            const double error = std::isnan(targets[i]) ? 0 : a[0][i] - targets[i];
            const double clipped = std::clamp(error, -delta, delta);
            sum += kind == Kind::squared    ? error * error
                   : kind == Kind::absolute ? std::abs(error)
                                            : clipped * (error - clipped / 2);
            slopes[i] = kind == Kind::squared    ? 2 * error
                        : kind == Kind::absolute ? std::clamp(1e30 * error, -1.0, 1.0)
                                                 : clipped;
          }
          return reference::Result{Array({}, {sum / known}), [slopes](const Array& dy) {
                                     Array gradient = slopes;
                                     for (double& value : gradient.values) value *= dy[0] / known;
                                     return Arrays{gradient};
                                   }};
        });
  }
}

TEST_P(Ops, FlattenImagesInPyTorchsOrder) {
  for (const Shape& shape : {Shape{2, 3, 4, 5}, Shape{2, 1, 4, 5}, Shape{7, 70, 9, 9}, Shape{0, 3, 2, 2}}) {
    check(
        {shape}, [](const Variables& v) { return ops::flatten_images(v[0]); },
        [](const Arrays& a) { return reference::flatten(a[0]); });
  }
}

TEST_P(Ops, CrossEntropy) {
  for (const Shape& shape :
       {Shape{5, 10}, Shape{1, 1}, Shape{2, 3, 7}, Shape{300, 200}, Shape{7, 301}, Shape{7, 2048}, Shape{0, 4}}) {
    std::vector<std::int32_t> labels(element_count(shape) / shape.back());
    for (std::int32_t& label : labels) label = static_cast<std::int32_t>(pick(0, shape.back() - 1));
    check(
        {shape}, [&](const Variables& v) { return ops::cross_entropy(v[0], upload_labels(device(), labels)); },
        [&](const Arrays& a) { return reference::cross_entropy(a[0], labels); }, 8);
  }
}

TEST_P(Ops, AcceptUnalignedRows) {
  expect_a_convolution();
  const Array images = values({3, 5, 5, 1});
  const Array filters = values({8, 3, 3, 1});
  const Array matrix = values({8, 25});
  const auto constant = [&](const Array& array) { return Variable(upload(device(), array, type())); };
  const Variable rows(constant(images).value().rows({1, 2}));
  const Array expected({2, 1, 5, 5}, {images.values.begin() + 25, images.values.end()});
  EXPECT_TRUE(rounds_from(channels_first(download(ops::conv2d(rows, constant(filters), {}).value())),
                          reference::conv2d(expected, channels_first(filters), Array({8}), 1, 0).value, type()));
  EXPECT_TRUE(rounds_from(download(ops::linear(ops::flatten_images(rows), constant(matrix)).value()),
                          reference::linear(reference::flatten(expected).value, matrix, Array({8})).value, type()));
  EXPECT_TRUE(rounds_from(channels_first(download(ops::relu(rows).value())), reference::relu(expected).value, type()));
}

TEST_P(Ops, ScoresOfExtremeRows) {
  const Tensor logits = upload(device(), {{4, 2}, {1024, 0, 1024, 0, 3, 3, 0, 0}}, type());
  const ops::RowLosses scores = ops::cross_entropy_per_row(logits, upload_labels(device(), {0, 1, 1, 2}));
  EXPECT_THAT(scores.losses.to_floats(),
              ::testing::ElementsAre(0, 1024, ::testing::FloatEq(0.69314718F), ::testing::IsNan()));
  EXPECT_THAT(scores.hits.to_floats(), ::testing::ElementsAre(1, 0, 0, 0));
}

TEST_P(Ops, PropagateNan) {
  const Variable images(upload(device(), {{1, 2, 2, 1}, {1, NAN, 3, 2}}, type()));
  const Variable ones(upload(device(), {{1, 2, 2, 1}, {1, 1, 1, 1}}, type()));
  for (const Variable& result :
       {ops::max_pool2d(images, {2, 2, 0}, Activation::relu), ops::conv2d(images, ones, {}, {1, 0, Activation::relu}),
        ops::linear(ops::flatten_images(ops::relu(images)), ops::flatten_images(ones), {}, Activation::relu)}) {
    EXPECT_THAT(result.value().to_floats(), ::testing::ElementsAre(::testing::IsNan()));
  }
}

TEST_P(Ops, NameTheShapesThatDoNotFit) {
  const auto zeros = [&](const Shape& shape) { return Variable(Tensor::zeros(device(), shape, type())); };
  EXPECT_THAT(error_from([&] { ops::linear(zeros({2, 3}), zeros({4, 5})); }), Says("linear", "[2, 3]", "[4, 5]"));
  EXPECT_THAT(error_from([&] { ops::conv2d(zeros({1, 4, 4, 2}), zeros({8, 3, 3, 1}), {}); }), Says("[8, 3, 3, 1]"));
  EXPECT_THAT(error_from([&] { ops::max_pool2d(zeros({1, 1, 4, 2}), {2, 2, 0}); }), Says("max_pool2d", "1x4"));
  EXPECT_THAT(error_from([&] { ops::add(zeros({2}), zeros({3})); }), Says("[2]", "[3]"));
  EXPECT_THAT(error_from([&] {
                ops::cross_entropy(zeros({2, 3}), upload_labels(device(), {0}));
              }),
              Says("[2, 3]", "[1]"));
}

}  // namespace
}  // namespace ringfuse::testing
