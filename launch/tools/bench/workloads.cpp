#include <algorithm>
#include <string>

#include <ringfuse/launch/tools/bench/workloads.hpp>

namespace ringfuse::launch {
namespace {

using Shapes = std::vector<Shape>;

Shapes resnet50() {
  Shapes shapes;
  const auto normed_convolution = [&](std::int64_t in, std::int64_t out, std::int64_t size) {
    shapes.insert(shapes.end(), {{out, in, size, size}, {out}, {out}});
  };
  std::int64_t channels = 64;
  normed_convolution(3, channels, 7);
  std::int64_t width = 64;
  for (const int blocks : {3, 4, 6, 3}) {
    for (int block = 0; block < blocks; ++block) {
      normed_convolution(channels, width, 1);
      normed_convolution(width, width, 3);
      normed_convolution(width, 4 * width, 1);
      if (block == 0) normed_convolution(channels, 4 * width, 1);
      channels = 4 * width;
    }
    width *= 2;
  }
  shapes.insert(shapes.end(), {{1000, channels}, {1000}});
  return shapes;
}

Shapes gpt2() {
  constexpr std::int64_t width = 768;
  Shapes shapes{{50257, width}, {1024, width}};
  const auto norm = [&] { shapes.insert(shapes.end(), 2, {width}); };
  const auto linear = [&](std::int64_t in, std::int64_t out) { shapes.insert(shapes.end(), {{in, out}, {out}}); };
  for (int layer = 0; layer < 12; ++layer) {
    norm();
    linear(width, 3 * width);
    linear(width, width);
    norm();
    linear(width, 4 * width);
    linear(4 * width, width);
  }
  norm();
  return shapes;
}

Shapes shapes_of(std::string_view workload) {
  if (workload == "resnet50") return resnet50();
  if (workload == "gpt2") return gpt2();
  return workload == "tiny" ? Shapes(1000, {256}) : Shapes(1, {1});
}

}  // namespace

std::vector<comm::TensorSpec> gradients_of(std::string_view workload) {
  std::vector<comm::TensorSpec> gradients;
  for (const Shape& shape : shapes_of(workload))
    gradients.push_back({"tensor " + std::to_string(gradients.size()), shape});
  std::reverse(gradients.begin(), gradients.end());
  return gradients;
}

}  // namespace ringfuse::launch
