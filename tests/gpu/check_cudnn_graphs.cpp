#include <iostream>
#include <sstream>

#include <ringfuse/core/cuda/cudnn_graphs.hpp>
#include <ringfuse/core/error.hpp>
#include <ringfuse/core/io/file.hpp>

// Asks the real cuDNN whether it has plans for our graphs on a GPU that a JSON file describes.
// Usage: check_cudnn_graphs PROPERTIES.json CAPABILITY < GRAPHS, with a line for each graph as in the emulator's trace.

namespace {

using namespace ringfuse;  // NOLINT(google-build-using-namespace)

DType type_named(const std::string& name) {
  return name == "fp32" ? DType::fp32 : (name == "fp16" ? DType::fp16 : DType::bf16);
}

/// A convolution's plans also build without a driver.
void check_convolution(std::istream& line, DType type, const cuda::PlanTarget& target) {
  kernels::Convolution conv{.input = {nullptr, type}};
  bool tf32 = false;
  int pass = 0;
  line >> tf32 >> pass >> conv.images.batch >> conv.images.channels >> conv.filters >> conv.groups;
  for (kernels::WindowAxis* axis : {&conv.images.depth, &conv.images.height, &conv.images.width})
    line >> axis->length >> axis->places >> axis->size >> axis->stride >> axis->padding >> axis->dilation;
  conv.pass = static_cast<kernels::Convolution::Pass>(pass);
  const std::unique_ptr<cuda::Plans> plans = cuda::plan_convolution(conv, tf32, target);
  std::string failure = "no plans";
  for (std::int64_t plan = 0; plan < plans->count(); ++plan) {
    try {
      const std::int64_t bytes = plans->build(plan);
      std::cout << "accepted: plan " << plan + 1 << " of " << plans->count() << ", workspace " << bytes << '\n';
      return;
    } catch (const Error& error) {
      failure = error.what();
    }
  }
  throw Error(failure);
}

void check_attention(std::istream& line, DType type, const cuda::PlanTarget& target) {
  kernels::Attention attention{.qkv = {nullptr, type}};
  bool is_gradient = false;
  line >> is_gradient >> attention.batch >> attention.length >> attention.heads >> attention.key_heads >>
      attention.head_size >> attention.is_causal >> attention.mask.rate;
  const std::unique_ptr<cuda::Plans> plans = cuda::plan_attention({attention, is_gradient}, target);
  try {
    plans->build(0);
  } catch (const Error& error) {
    // The kernel has compiled by then, and the stub driver cannot load it.
    if (std::string_view(error.what()).find("LoadData") == std::string_view::npos) throw;
  }
  std::cout << "accepted: " << plans->count() << " plans\n";
}

}  // namespace

int main(int count, char** arguments) try {
  if (count != 3) throw Error("usage: check_cudnn_graphs PROPERTIES.json CAPABILITY < GRAPHS");
  const cuda::PlanTarget target{nullptr, std::string(io::read_whole(arguments[1]).text()), std::stoi(arguments[2])};
  for (std::string text; std::getline(std::cin, text);) {
    std::istringstream line(text.substr(text.find(':') + 1));
    std::string type;
    line >> type;
    try {
      (text.starts_with("attention") ? check_attention : check_convolution)(line, type_named(type), target);
    } catch (const Error& error) {
      std::cout << "refused: " << error.what() << '\n';
    }
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
