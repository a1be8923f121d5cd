#include <algorithm>
#include <iostream>

#include <ringfuse/core/cpu/device.hpp>
#include <ringfuse/core/device.hpp>
#include <ringfuse/core/error.hpp>
#include <ringfuse/models/weights.hpp>

// Usage: logits MODEL WEIGHTS INPUT OUTPUT
// Runs a model in fp32 on the tensor "images" [batch, height, width, channels] or "tokens" [batch, length], and saves
// "logits".

int main(int count, char** arguments) try {
  using namespace ringfuse;  // NOLINT(google-build-using-namespace)
  if (count != 5) throw Error("usage: logits MODEL WEIGHTS INPUT OUTPUT");
  const auto kind = std::ranges::find(models::catalog(), std::string_view(arguments[1]), &models::ModelKind::name);
  if (kind == models::catalog().end()) throw Error("no such model");
  const models::WeightFile weights(arguments[2], *kind);
  const io::SafetensorsFile input(arguments[3]);
  const char* name = kind->reads_tokens() ? "tokens" : "images";
  const Shape& shape = input.entries().at(name).shape;
  const std::vector<float> values = input.floats(name);
  const std::vector<std::int32_t> ids(values.begin(), values.end());

  const auto device = cpu::make_device();
  models::Initializer init(*device, Random(0));
  models::Blueprint plan{.classes = weights.classes(), .size = weights.size()};
  if (!kind->reads_tokens()) plan.image = {shape.at(1), shape.at(2), shape.at(3)};
  const auto model = kind->build(init, plan);
  weights.load_into(*model);
  const NoGrad no_grad;
  const Tensor batch = kind->reads_tokens()
                           ? Tensor::from_bytes(*device, shape, DType::int32, std::as_bytes(std::span(ids)))
                           : Tensor::from_floats(*device, shape, values);
  const Tensor logits = model->forward(batch, {}).value();
  io::write_safetensors(arguments[4],
                        std::array{io::TensorToSave{"logits", logits.shape(), [&] { return logits.to_floats(); }}}, {});
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
