#include <cmath>
#include <deque>
#include <numeric>

#include <ringfuse/core/ops/linear.hpp>

#include "core/ops/ops_fixture.hpp"

namespace ringfuse::testing {
namespace {

/// Compares a gradient with central differences of the reference's forward pass, at a few elements.
void expect_finite_differences(const ReferenceOp& reference_op, Arrays inputs, const Array& upstream, std::size_t which,
                               const Array& gradient) {
  const auto objective = [&] {
    const Array value = reference_op(inputs).value;
    return std::inner_product(value.values.begin(), value.values.end(), upstream.values.begin(), 0.0);
  };
  constexpr double step = 1e-7;
  for (std::int64_t i = 0; i < gradient.size(); i += gradient.size() / 7 + 1) {
    const double original = inputs[which][i];
    inputs[which][i] = original + step;
    const double above = objective();
    inputs[which][i] = original - step;
    const double slope = (above - objective()) / (2 * step);
    inputs[which][i] = original;
    EXPECT_NEAR(gradient[i], slope, 2e-5 * (1 + std::abs(slope))) << "input " << which << ", element " << i;
  }
}

}  // namespace

::testing::AssertionResult Ops::agrees(const Array& actual, const Array& expected, DType stored) const {
  if (!rounds_on_the_way_ || actual.shape != expected.shape) return rounds_from(actual, expected, stored);
  const double roundings = distance(actual, expected) / (type() == DType::fp16 ? 0x1p-11 : 0x1p-8);
  const double norm = distance(expected, Array(expected.shape));
  return ::testing::AssertionResult(roundings <= 4 * norm) << "off by " << roundings / norm << " roundings";
}

void Ops::check(const std::vector<Shape>& shapes, const OpUnderTest& op, const ReferenceOp& reference_op,
                double bound) {
  SCOPED_TRACE(to_string(shapes[0]) + (shapes.size() > 1 ? " with " + to_string(shapes[1]) : ""));
  Arrays inputs;
  std::deque<Parameter> parameters;
  Variables variables;
  for (const Shape& shape : shapes) {
    inputs.push_back(values(shape, bound));
    variables.push_back(parameters.emplace_back(upload(device(), channels_last(inputs.back()))).variable().to(type()));
  }
  variables[0] = ops::add(variables[0], Variable(Tensor::zeros(device(), variables[0].shape(), type())));

  const Variable result = op(variables);
  const reference::Result expected = reference_op(inputs);
  EXPECT_EQ(result.type(), result.shape().empty() ? DType::fp32 : type());
  EXPECT_TRUE(agrees(channels_first(download(result.value())), expected.value, result.type()));

  const Array upstream = values(expected.value.shape);
  result.backward(upload(device(), channels_last(upstream)));
  const Arrays gradients = expected.gradients(upstream);
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const Array gradient = channels_first(download(parameters[i].gradient()));
    const bool is_rounded = i == 0 || (through_cudnn_ && gradient.shape.size() == 4);
    EXPECT_TRUE(agrees(gradient, gradients[i], is_rounded ? type() : DType::fp32)) << "gradient " << i;
    // 16-bit values often tie, and then a maximum has no derivative.
    if (type() == DType::fp32 && upstream.size() < 2000)
      expect_finite_differences(reference_op, inputs, upstream, i, gradient);
  }
}

void Ops::check_linear(const Shape& input, std::int64_t outputs, Activation activation) {
  check(
      {input, {outputs, input.back()}, {outputs}},
      [&](const Variables& v) { return ops::linear(v[0], v[1], v[2], activation); },
      [&](const Arrays& a) { return activate(reference::linear(a[0], a[1], a[2]), activation); });
}

void Ops::check_conv(const Shape& images, std::int64_t filters, std::int64_t size, ops::Conv2dOptions options) {
  expect_a_convolution();
  check(
      {images, {filters, images[1], size, size}, {filters}},
      [&](const Variables& v) { return ops::conv2d(v[0], v[1], v[2], options); },
      [&](const Arrays& a) {
        return activate(reference::conv2d(a[0], a[1], a[2], options.stride, options.padding), options.activation);
      });
}

void Ops::check_pool(const Shape& images, ops::Window window, Activation activation) {
  check(
      {images}, [&](const Variables& v) { return ops::max_pool2d(v[0], window, activation); },
      [&](const Arrays& a) {
        return activate(reference::max_pool2d(a[0], window.size, window.stride, window.padding), activation);
      });
}

INSTANTIATE_TEST_SUITE_P(, Ops,
                         ::testing::Combine(::testing::ValuesIn(test_devices()),
                                            ::testing::Values(DType::fp32, DType::fp16, DType::bf16)),
                         [](const auto& each) {
                           return std::get<0>(each.param).name + "_" + std::string(name_of(std::get<1>(each.param)));
                         });

}  // namespace ringfuse::testing
