#include <ringfuse/core/cuda/executors.hpp>
#include <ringfuse/core/cuda/launcher.hpp>
#include <ringfuse/core/error.hpp>

namespace ringfuse::cuda {
namespace {

class EngineLauncher final : public Launcher {
 public:
  void launch(const Queue& queue, const kernels::Kernel& kernel) override {
    const auto* repack = std::get_if<kernels::Repack>(&kernel.which());
    if (repack == nullptr)
      throw Error("the GPU module is from an engine-only build, so no op can run on it. Use that of a full build");
    execute(queue, *repack);
  }
};

}  // namespace

std::unique_ptr<Launcher> make_launcher(Stream& /*stream*/, const Gpu& /*gpu*/) {
  return std::make_unique<EngineLauncher>();
}

bool is_engine_only() { return true; }

}  // namespace ringfuse::cuda
