#include <algorithm>
#include <iostream>

#include <ringfuse/core/cpu/device.hpp>
#include <ringfuse/core/device.hpp>
#include <ringfuse/core/error.hpp>
#include <ringfuse/models/weights.hpp>

// Usage: logits MODEL WEIGHTS INPUT OUTPUT
// Runs an image model in fp32 on the tensor "images" [batch, height, width, channels], and saves "logits".

int main(int count, char** arguments) try {
  using namespace ringfuse;  // NOLINT(google-build-using-namespace)
  if (count != 5) throw Error("usage: logits MODEL WEIGHTS INPUT OUTPUT");
  const auto kind = std::ranges::find(models::catalog(), std::string_view(arguments[1]), &models::ModelKind::name);
  if (kind == models::catalog().end()) throw Error("no such model");
  const models::WeightFile weights(arguments[2], *kind);
  const io::SafetensorsFile input(arguments[3]);
  const Shape& shape = input.entries().at("images").shape;

  const auto device = cpu::make_device();
  models::Initializer init(*device, Random(0));
  const auto model = kind->build(init, {{shape.at(1), shape.at(2), shape.at(3)}, weights.classes(), weights.size()});
  weights.load_into(*model);
  const NoGrad no_grad;
  const Tensor logits = model->forward(Tensor::from_floats(*device, shape, input.floats("images")), {}).value();
  io::write_safetensors(arguments[4],
                        std::array{io::TensorToSave{"logits", logits.shape(), [&] { return logits.to_floats(); }}}, {});
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
