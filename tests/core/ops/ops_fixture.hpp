#pragma once

#include <random>
#include <tuple>

#include <ringfuse/core/ops/image.hpp>
#include <ringfuse/core/parameter.hpp>

#include "support/devices.hpp"
#include "support/reference.hpp"

namespace ringfuse::testing {

using ops::Activation;
using Arrays = std::vector<Array>;
using Variables = std::vector<Variable>;
using OpUnderTest = std::function<Variable(const Variables&)>;
using ReferenceOp = std::function<reference::Result(const Arrays&)>;

inline reference::Result activate(const reference::Result& result, Activation activation) {
  return activation == Activation::relu ? reference::then(result, reference::relu) : result;
}

/// Checks ops against fp64 references, on each test device and in each floating type.
class Ops : public ::testing::TestWithParam<std::tuple<TestDevice, DType>> {
 protected:
  void SetUp() override {
    const TestDevice& kind = std::get<0>(GetParam());
    if (!kind.skip_reason.empty()) GTEST_SKIP() << kind.skip_reason;
    device_ = kind.make();
  }

  Device& device() const { return *device_; }
  static DType type() { return std::get<1>(GetParam()); }

  static bool on_tensor_cores() { return std::get<0>(GetParam()).is_gpu && type() != DType::fp32; }

  /// cuDNN rounds a 16-bit convolution before its bias is added, and its weight's gradient too. With whole numbers the
  /// first rounding loses nothing, and the second is allowed for.
  void expect_a_convolution() { through_cudnn_ = on_tensor_cores(); }

  /// For an op that stores 16-bit values on its way: its results may be off by a few roundings, in the mean.
  void allow_roundings() { rounds_on_the_way_ = type() != DType::fp32; }

  Array values(const Shape& shape, double bound = 1) {
    const Array array = random_array(shape, ++seed_, type(), bound);
    // A library may add a long fp32 sum in one chain, which loses more than the bound of `rounds_from`.
    const bool is_long = array.size() > 10000;
    return on_tensor_cores() || is_long ? on_grid(array, through_cudnn_ ? 1 : 1.0 / 16) : array;
  }

  /// Checks the value and all gradients. Shapes are PyTorch's. The first input is an activation, whose gradient has its
  /// own type; the others are parameters, whose gradients are fp32.
  void check(const std::vector<Shape>& shapes, const OpUnderTest& op, const ReferenceOp& reference_op,
             double bound = 1);

  void check_linear(const Shape& input, std::int64_t outputs, Activation activation);
  void check_conv(const Shape& images, std::int64_t filters, std::int64_t size, ops::Conv2dOptions options);
  void check_pool(const Shape& images, ops::Window window, Activation activation);

  /// A random integer from `lowest` to `highest`.
  std::int64_t pick(std::int64_t lowest, std::int64_t highest) {
    return lowest + static_cast<std::int64_t>(generator_() % (highest - lowest + 1));
  }
  Activation pick_activation() { return static_cast<Activation>(pick(0, 1)); }

 private:
  ::testing::AssertionResult agrees(const Array& actual, const Array& expected, DType stored) const;

  std::unique_ptr<Device> device_;
  bool through_cudnn_ = false;
  bool rounds_on_the_way_ = false;
  std::uint64_t seed_ = 0;
  std::mt19937_64 generator_;
};

}  // namespace ringfuse::testing
