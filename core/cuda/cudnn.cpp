#include <array>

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
  const auto& [batch, height, width, channels, window] = conv.images;
  throw Error(fmt::format(
      "{} cannot convolve {} in {} with {} filters of size {} ({}). Split the batch with --accumulate, or try another "
      "--amp; CUDNN_LOGLEVEL_DBG=2 with CUDNN_LOGDEST_DBG=stderr says more",
      cudnn_name(), to_string(Shape{batch, height, width, channels}), name_of(conv.input.type), conv.filters,
      window.size, reason));
}

class Cudnn final : public ConvolutionLibrary {
 public:
  Cudnn(Stream& stream, const Gpu& gpu) : scratch_(stream.memory()), gpu_memory_(gpu.memory), handle_(stream) {}

  void run(const Convolution& conv, bool tf32) override {
    const auto& [batch, height, width, channels, window] = conv.images;
    const Key key{static_cast<std::int64_t>(conv.pass),
                  static_cast<std::int64_t>(conv.input.type),
                  batch,
                  height,
                  width,
                  channels,
                  conv.filters,
                  window.size,
                  window.stride,
                  window.padding,
                  tf32};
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
  using Key = std::array<std::int64_t, 11>;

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
