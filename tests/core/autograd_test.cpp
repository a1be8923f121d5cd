#include <thread>

#include <ringfuse/core/autocast.hpp>
#include <ringfuse/core/cpu/device.hpp>
#include <ringfuse/core/ops/linear.hpp>
#include <ringfuse/core/ops/loss.hpp>
#include <ringfuse/core/parameter.hpp>

#include "support/array.hpp"
#include "support/errors.hpp"

namespace ringfuse::testing {
namespace {

using ::testing::ElementsAre;

class Autograd : public ::testing::Test {
 protected:
  Tensor number(double value) const { return upload(*device, {{1, 1}, {value}}); }

  std::unique_ptr<Device> device = cpu::make_device();
  Parameter w{number(3)};
  Parameter v{number(5)};
  Variable x{number(2)};
};

TEST_F(Autograd, ATiedWeightsHookRunsOnceWithItsWholeGradient) {
  std::vector<float> seen;
  w.on_gradient_ready([&] { seen.push_back(w.gradient().to_floats()[0]); });
  ops::linear(ops::linear(ops::linear(x, w.variable()), v.variable()), w.variable()).backward();
  EXPECT_THAT(seen, ElementsAre(60));  // d(x w v w)/dw = 2 x v w
  EXPECT_THAT(v.gradient().to_floats(), ElementsAre(18));
}

TEST_F(Autograd, AHookRunsBeforeEarlierLayersAreReached) {
  bool ran = false;
  v.on_gradient_ready([&] {
    ran = true;
    EXPECT_FALSE(w.has_gradient());
  });
  ops::linear(ops::linear(x, w.variable()), v.variable()).backward();
  EXPECT_TRUE(ran);
}

TEST_F(Autograd, AnOpMayTakeOneValueTwice) {
  ops::linear(w.variable(), w.variable()).backward();
  EXPECT_THAT(w.gradient().to_floats(), ElementsAre(6));

  const Variable y = ops::linear(x, v.variable());
  const Variable twice = ops::add(y, y);
  ops::add(ops::add(twice, y), twice).backward();
  EXPECT_THAT(v.gradient().to_floats(), ElementsAre(10));
}

TEST_F(Autograd, GradientsAddUpUntilTheyAreCleared) {
  for (int pass = 0; pass < 3; ++pass) ops::linear(x, w.variable()).backward();
  EXPECT_THAT(w.gradient().to_floats(), ElementsAre(6));
  w.clear_gradient();
  ops::linear(x, w.variable()).backward();
  EXPECT_THAT(w.gradient().to_floats(), ElementsAre(2));
}

TEST_F(Autograd, ABranchThatTheLossIgnoresHoldsNothingUp) {
  int hook_calls = 0;
  w.on_gradient_ready([&] { ++hook_calls; });
  const Variable ignored = ops::linear(v.variable(), w.variable());
  ops::linear(x, w.variable()).backward();
  EXPECT_EQ(hook_calls, 1);
  EXPECT_FALSE(v.has_gradient());
}

TEST_F(Autograd, NoGradKeepsNoGraph) {
  const std::int64_t before = device->memory().usage().in_use;
  {
    const NoGrad no_grad;
    const Variable y = ops::linear(ops::linear(x, w.variable()), v.variable());
    EXPECT_EQ(device->memory().usage().in_use - before, 256);  // Its own value alone.
    EXPECT_THAT(error_from([&] { y.backward(); }), Says("NoGrad"));
    std::jthread([&] { EXPECT_TRUE(w.variable().tracks_gradient()); });
  }
  EXPECT_TRUE(ops::linear(x, w.variable()).tracks_gradient());
}

TEST_F(Autograd, ASecondBackwardIsRefusedAndChangesNothing) {
  const Variable y = ops::linear(x, w.variable());
  y.backward();
  EXPECT_THAT(error_from([&] { ops::linear(y, v.variable()).backward(); }), Says("already"));
  EXPECT_FALSE(v.has_gradient());
  ops::linear(x, v.variable()).backward();
  EXPECT_THAT(v.gradient().to_floats(), ElementsAre(2));
}

TEST_F(Autograd, AGradientThatDoesNotFitItsInputIsRefused) {
  Parameter matrix(Tensor::zeros(*device, {2, 3}));
  const auto refusal = [&](std::size_t input, const Tensor& gradient) {
    return error_from<Error>([&] {
      Variable::result(number(1), {matrix.variable()}, [&](Backward& pass) {
        pass.pass_on(input, gradient);
      }).backward();
    });
  };
  EXPECT_THAT(refusal(0, Tensor::zeros(*device, {5})), Says("[5]", "input 0", "[2, 3]"));
  EXPECT_THAT(refusal(0, Tensor::zeros(*device, {3, 2})), Says("[3, 2]", "[2, 3]"));
  EXPECT_THAT(refusal(0, Tensor::zeros(*device, {2, 3}, DType::int32)), Says("int32"));
  EXPECT_THAT(refusal(0, {}), Says("no tensor"));
  EXPECT_THAT(refusal(1, Tensor::zeros(*device, {2, 3})), Says("input 1", "has 1"));
}

TEST_F(Autograd, ALongChainNeedsNoDeepStack) {
  const auto chain = [&] {
    Variable sum = x;
    for (int link = 0; link < 100000; ++link) sum = ops::add(sum, w.variable());
    return sum;
  };
  chain();
  chain().backward();
  EXPECT_THAT(w.gradient().to_floats(), ElementsAre(100000));
}

TEST_F(Autograd, AutocastPicksTheTypeForEachOp) {
  EXPECT_EQ(ops::linear(x, w.variable()).type(), DType::fp32);
  const Autocast outer{AutocastPolicy(DType::fp16)};
  const Variable half = ops::linear(x, w.variable());
  EXPECT_EQ(half.type(), DType::fp16);
  EXPECT_EQ(ops::relu(half).type(), DType::fp16);
  EXPECT_EQ(ops::relu(x).type(), DType::fp32);
  EXPECT_EQ(ops::add(half, x).type(), DType::fp32);
  EXPECT_EQ(ops::cross_entropy(half, upload_labels(*device, {0})).type(), DType::fp32);
  {
    const Autocast inner{AutocastPolicy(DType::bf16).set(Op::linear, Precision::full).set(Op::relu, Precision::half)};
    EXPECT_EQ(ops::linear(half, w.variable()).type(), DType::fp32);
    EXPECT_EQ(ops::relu(x).type(), DType::bf16);
  }
  EXPECT_EQ(ops::linear(x, w.variable()).type(), DType::fp16);
}

TEST_F(Autograd, UnderAutocastAWeightsGradientKeepsTheRangeOfFp32) {
  const Autocast autocast{AutocastPolicy(DType::fp16)};
  ops::linear(Variable(number(1024)), w.variable()).to(DType::fp32).backward(number(1024));
  EXPECT_THAT(w.gradient().to_floats(), ElementsAre(1024 * 1024));
}

}  // namespace
}  // namespace ringfuse::testing
