#include <array>
#include <tuple>

#include <fmt/format.h>

#include <ringfuse/core/cuda/cudnn_graphs.hpp>
#include <ringfuse/core/cuda/modules.hpp>
#include <ringfuse/core/error.hpp>
#include <ringfuse/core/module_loader.hpp>
#include <ringfuse/core/plan_cache.hpp>
#include <ringfuse/core/shape.hpp>

// The module for convolutions.

namespace ringfuse::cuda {
namespace {

using kernels::Convolution;

[[noreturn]] void throw_unsupported(const Convolution& conv, const std::string& reason) {
  Shape input{conv.images.batch};
  Shape size;
  for (const kernels::WindowAxis& axis : conv.axes()) {
    input.push_back(axis.length);
    size.push_back(axis.size);
  }
  input.push_back(conv.images.channels);
  throw Error(fmt::format(
      "{} cannot convolve {} in {} with {} filters of size {} ({}). Split the batch with --accumulate, or try another "
      "--amp; CUDNN_LOGLEVEL_DBG=2 with CUDNN_LOGDEST_DBG=stderr says more",
      cudnn_name(), to_string(input), name_of(conv.input.type), conv.filters, to_string(size), reason));
}

class Cudnn final : public ConvolutionLibrary {
 public:
  Cudnn(Stream& stream, const Gpu& gpu) : scratch_(stream.memory()), gpu_memory_(gpu.memory), handle_(stream) {}

  void run(const Convolution& conv, bool tf32) override {
    const Key key{conv.key(), conv.input.type, tf32};
    const auto plan = [&] {
      try {
        return PlanChoice(plan_convolution(conv, tf32, {handle_.get()}), gpu_memory_);
      } catch (const Error& error) {
        throw_unsupported(conv, error.what());
      }
    };
    const std::array tensors{conv.input.data, conv.weight.data, conv.output.data};
    if (const std::string failure = plans_.find_or_create(key, plan).run(tensors, scratch_); !failure.empty())
      throw_unsupported(conv, failure);
  }

 private:
  using Key = std::tuple<Convolution::Key, DType, bool>;

  MemoryPool& scratch_;
  std::int64_t gpu_memory_;
  CudnnHandle handle_;
  PlanCache<Key, PlanChoice> plans_;
};

std::unique_ptr<ConvolutionLibrary> attach(Stream& stream, const Gpu& gpu) {
  if (gpu.capability < 75 && cudnnGetVersion() >= 91100) {
    throw InputError(fmt::format("{} does not run on the {} (sm_{}). Put cuDNN 9.10 or an earlier 9 on LD_LIBRARY_PATH",
                                 cudnn_name(), gpu.name, gpu.capability));
  }
  return std::make_unique<Cudnn>(stream, gpu);
}

constexpr ConvolutionModule functions{attach};

}  // namespace
}  // namespace ringfuse::cuda

RINGFUSE_EXPORT_MODULE(ringfuse::cuda::functions);
