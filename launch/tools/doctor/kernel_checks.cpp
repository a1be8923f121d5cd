#include <algorithm>
#include <array>

#include <fmt/format.h>

#include <ringfuse/core/device.hpp>
#include <ringfuse/core/kernels/kernel.hpp>
#include <ringfuse/core/ops/attention.hpp>
#include <ringfuse/core/ops/embedding.hpp>
#include <ringfuse/core/ops/image.hpp>
#include <ringfuse/core/ops/inference.hpp>
#include <ringfuse/core/ops/linear.hpp>
#include <ringfuse/core/ops/loss.hpp>
#include <ringfuse/core/ops/lstm.hpp>
#include <ringfuse/core/parameter.hpp>
#include <ringfuse/launch/tools/doctor/general_op_checks.hpp>
#include <ringfuse/launch/tools/doctor/kernel_checks.hpp>
#include <ringfuse/optim/adam.hpp>
#include <ringfuse/optim/flat_parameters.hpp>
#include <ringfuse/optim/gradient_scaler.hpp>
#include <ringfuse/optim/sgd.hpp>

namespace ringfuse::launch {
namespace {

using Results = std::vector<KernelCheck::Result>;
using ops::Activation;

KernelCheck attention_check(std::string name, std::int64_t head_size, const ops::AttentionOptions& options) {
  return op_check(std::move(name), [=](CheckInputs& in) {
    return ops::attention(in.activation({2, 75, (options.heads + 2 * options.key_heads) * head_size}), options);
  });
}

Variable two_residual_blocks(CheckInputs& in) {
  const Shape shape{4, 6, 6, 16};
  const auto norm_onto = [&](const ops::DeferredBatchNorm& residual) {
    return ops::batch_norm(in.activation(shape), in.weight({16}), in.weight({16}), in.statistics(16, Activation::relu),
                           residual);
  };
  const Variable first =
      norm_onto(ops::defer_batch_norm(in.activation(shape), in.weight({16}), in.weight({16}), in.statistics(16)));
  return ops::add(norm_onto({first}), first);
}

/// Two optimizer steps, with loss scaling and gradient clipping.
template <class Optimizer>
KernelCheck optimizer_check(std::string name, typename Optimizer::Options options) {
  return {std::move(name), [options](Device& device, DType type) {
            CheckInputs in(device, type);
            Parameter matrix(in.values({100, 101}, 0x1p-6F));
            Parameter bias(in.values({7}, 0x1p-6F));
            const comm::BucketPlan plan({{"matrix", matrix.shape()}, {"bias", bias.shape()}}, {});
            const Tensor gradients = Tensor::empty(device, {plan.size()});
            const optim::FlatParameters flat(std::vector<NamedParameter>{{"matrix", &matrix}, {"bias", &bias}}, plan,
                                             gradients, type);
            optim::GradientScaler scaler(device, {optim::GradientScaler::Mode::dynamic, 4, {1, 8}});
            const optim::GradientNorm norm(device, flat.layout(), /*clip_norm=*/1);
            Optimizer optimizer(options);
            optimizer.prepare(flat.weights(), flat.layout());
            const kernels::UpdateTarget target = flat.target(scaler.device_state());
            for (const std::int64_t step : {1, 2}) {
              gradients.copy_from(in.values({plan.size()}));
              const Tensor loss = in.values({1});
              scaler.update(step, norm.compute(target), loss);
              optimizer.update(target, 0.5F);
            }
            const Tensor rounded = Tensor::empty(device, matrix.shape(), type);
            rounded.copy_from(matrix.value_as(type));
            return Results{
                {"weights", matrix.value()}, {"biases", bias.value()}, {"weights in the compute dtype", rounded}};
          }};
}

Results scale_pixels(Device& device, DType type) {
  CheckInputs in(device, type);
  const Tensor pixels = in.ids({50, 3}, 256);
  const Tensor mean_and_std = Tensor::from_floats(device, {2, 3}, std::array{0.4F, 0.5F, 0.6F, 0.2F, 0.3F, 0.25F});
  const Tensor divided = Tensor::empty(device, pixels.shape(), type);
  const Tensor normalized = Tensor::empty(device, pixels.shape(), type);
  pixels.stream().launch(kernels::Unary<kernels::Divide>{pixels.operand(), divided.operand(), pixels.size(), {255}});
  pixels.stream().launch(kernels::Normalize{pixels.operand(), normalized.operand(), pixels.size(), 255,
                                            mean_and_std.data<float>(), mean_and_std.data<float>() + 3, 3});
  const Tensor halved = Tensor::empty(device, pixels.shape(), type);
  pixels.stream().launch(kernels::Unary<kernels::Multiply>{divided.operand(), halved.operand(), pixels.size(), {0.5F}});
  return {{"divided", divided}, {"normalised", normalized}, {"halved", halved}};
}

/// A prompt's products, and one token's. Sizes that are no multiple of 8 take other loads.
Results multiply_for_generation(Device& device, DType type) {
  CheckInputs in(device, type);
  Results results;
  for (const auto& [tokens, size] : {std::pair(5, 72), std::pair(1, 72), std::pair(1, 45)}) {
    const Tensor x = in.values({tokens, size});
    const Tensor weight = in.values({size, size}).to(type);
    const Tensor bias = in.values({size});
    results.push_back({fmt::format("linear of {}", to_string(x.shape())), ops::inference::linear(x, weight, bias)});
    results.push_back(
        {fmt::format("projection of {}", to_string(x.shape())), ops::inference::project(x, weight, bias)});
  }
  return results;
}

Results attend_with_cache(Device& device, DType type) {
  CheckInputs in(device, type);
  Results results;
  for (const std::int64_t head_size : {16, 6}) {
    const kernels::CacheLayout layout{.heads = 4, .key_heads = 2, .head_size = head_size, .capacity = 150};
    ops::inference::KeyValueCache cache(device, layout, type);
    for (const std::int64_t tokens : {40, 100, 1}) {
      const Tensor out = cache.attend_last(in.values({tokens, layout.qkv_width()}));
      results.push_back({fmt::format("token {} with heads of {}", cache.length(), head_size), out});
    }
  }
  return results;
}

}  // namespace

std::vector<KernelCheck> kernel_checks() {
  using In = CheckInputs;
  constexpr float small = 0.125F;
  std::vector<KernelCheck> checks{
      op_check("linear with ReLU",
               [](In& in) {
                 return ops::linear(in.activation({40, 72}), in.weight({24, 72}), in.weight({24}), Activation::relu);
               }),
      op_check("linear of odd sizes",
               [](In& in) {
                 return ops::linear(in.activation({33, 21}), in.weight({10, 21}), in.weight({10}));
               }),
      op_check("linear with GELU",
               [=](In& in) {
                 return ops::gelu_mlp(in.activation({128, 64}), {in.weight({64, 256}, small), in.weight({256})},
                                      {in.weight({256, 64}, small), in.weight({64})});
               }),
      op_check("convolution",
               [](In& in) {
                 return ops::conv2d(in.activation({4, 8, 8, 32}), in.weight({32, 3, 3, 32}), {}, {.padding = 1});
               }),
      op_check("convolution of 3 channels",
               [](In& in) {
                 return ops::conv2d(in.activation({2, 20, 20, 3}), in.weight({16, 7, 7, 3}), in.weight({16}), {2, 3});
               }),
      attention_check("causal attention", 64, {2, 2, true}),
      attention_check("attention with fewer key heads", 32, {4, 2, false}),
      attention_check("attention with dropout", 64, {2, 2, true, {0.25F, Random(1)}}),
      attention_check("unfused attention", 12, {4, 2, true, {0.25F, Random(1)}}),
      op_check("layer norm",
               [](In& in) {
                 const ops::SumAndNorm both = ops::add_layer_norm(in.weight({50, 768}), in.activation({50, 768}),
                                                                  in.weight({768}), in.weight({768}));
                 return ops::add(both.sum, both.norm);
               }),
      op_check("batch norm", two_residual_blocks),
      op_check("pooling",
               [](In& in) {
                 const Variable pooled =
                     ops::pool_normalized(ops::defer_batch_norm(in.activation({3, 9, 9, 8}), in.weight({8}),
                                                                in.weight({8}), in.statistics(8)),
                                          {3, 2, 1}, Activation::relu);
                 return ops::linear(ops::flatten(pooled), in.weight({8, 200}));
               }),
      op_check("mean pooling",
               [](In& in) {
                 return ops::mean_pool2d(in.activation({3, 7, 7, 16}));
               }),
      op_check("embedding",
               [](In& in) {
                 return ops::embedding(in.ids({3, 200}, 30), in.weight({30, 16}), in.weight({200, 16}));
               }),
      op_check("LSTM",
               [=](In& in) {
                 return ops::lstm(in.activation({4, 6, 16}), {in.weight({64, 16}, small), in.weight({64, 16}, small),
                                                              in.weight({64}), in.weight({64})});
               }),
      op_check("dropout",
               [](In& in) {
                 return ops::dropout(in.activation({9, 31}), {0.5F, Random(1)});
               }),
      op_check("activations",
               [](In& in) {
                 const Variable x = in.activation({9, 31});
                 return ops::multiply(ops::add(ops::gelu(x), ops::relu(ops::scale(x, 2))), ops::sigmoid(ops::tanh(x)));
               }),
      op_check("cross-entropy",
               [](In& in) {
                 return ops::cross_entropy(in.activation({20, 10}), in.ids({20}, 10), 0.1F);
               }),
      op_check(
          "linear with cross-entropy",
          [=](In& in) {
            return ops::linear_cross_entropy(in.activation({8, 16}), in.weight({16500, 16}, small), in.ids({8}, 16500));
          }),
      op_check("mean squared error",
               [](In& in) {
                 return ops::mean_squared_error(in.activation({20, 3}), in.values({20, 3}));
               }),
      {"pixel scaling", scale_pixels},
      {"linear for generation", multiply_for_generation},
      {"key-value cache", attend_with_cache},
      optimizer_check<optim::Sgd>("SGD", {0.9F, 0.01F, true}),
      optimizer_check<optim::Sgd>("LARS", {0.9F, 0.01F, false, 0.5F}),
      optimizer_check<optim::Adam>("AdamW", {.weight_decay = 0.1F}),
      optimizer_check<optim::Adam>("LAMB", {.weight_decay = 0.1F, .is_lamb = true})};
  std::ranges::move(general_op_checks(), std::back_inserter(checks));
  return checks;
}

}  // namespace ringfuse::launch
