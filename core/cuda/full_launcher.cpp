#include <algorithm>

#include <ringfuse/core/cuda/attention.hpp>
#include <ringfuse/core/cuda/dense.hpp>
#include <ringfuse/core/cuda/inference.hpp>
#include <ringfuse/core/cuda/launcher.hpp>
#include <ringfuse/core/cuda/lstm.hpp>

namespace ringfuse::cuda {
namespace {

class FullLauncher final : public Launcher {
 public:
  FullLauncher(Stream& stream, Gpu gpu)
      : stream_(stream), gpu_(std::move(gpu)), dense_(stream, gpu_), attention_(stream, gpu_, dense_) {}

  void launch(const Queue& queue, const kernels::Kernel& kernel) override {
    std::visit([&](const auto& which) { run(queue, which); }, kernel.which());
    flops_ += flops_of(kernel);
  }

  double flops() const override { return flops_; }

  AttentionPath attention_path() const override { return attention_.path(); }

  bool allow_tf32() override {
    if (gpu_.capability >= 80) dense_.allow_tf32();
    return gpu_.capability >= 80;
  }

 private:
  void run(const Queue& queue, const kernels::Gemm& gemm) { dense_.run(queue, gemm); }
  void run(const Queue& /*queue*/, const kernels::BatchedGemm& products) {
    constexpr std::int64_t max_batch = 32768;  // cuBLAS puts the batch in a dimension of its grid.
    const kernels::Gemm& gemm = products.first;
    if (gemm.m == 0 || gemm.n == 0 || gemm.k == 0)
      return stream_.zero(gemm.out.data, products.batch * gemm.m * gemm.n * size_of(gemm.out.type));
    for (std::int64_t first = 0; first < products.batch; first += max_batch)
      dense_.run_batch(products[first], std::min(max_batch, products.batch - first));
  }
  void run(const Queue& queue, const kernels::Convolution& convolution) { dense_.run(queue, convolution); }
  void run(const Queue& queue, const kernels::Attention& attention) { attention_.run(queue, {attention, {}, {}}); }
  void run(const Queue& queue, const kernels::AttentionGradient& gradient) { attention_.run(queue, gradient); }
  void run(const Queue& queue, const auto& kernel) {
    if constexpr (requires { execute(queue, kernel); }) {
      execute(queue, kernel);
    } else {
      execute(queue, dense_, kernel);
    }
  }

  Stream& stream_;
  Gpu gpu_;
  double flops_ = 0;
  DenseExecutor dense_;
  AttentionExecutor attention_;
};

}  // namespace

std::unique_ptr<Launcher> make_launcher(Stream& stream, const Gpu& gpu) {
  return std::make_unique<FullLauncher>(stream, gpu);
}

bool is_engine_only() { return false; }

}  // namespace ringfuse::cuda
