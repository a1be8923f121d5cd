#include <fmt/format.h>
#include <omp.h>

#include <ringfuse/core/cpu/dense.hpp>
#include <ringfuse/core/cpu/device.hpp>
#include <ringfuse/core/cpu/executors.hpp>
#include <ringfuse/core/cpu/host_memory_device.hpp>
#include <ringfuse/core/error.hpp>

namespace ringfuse::cpu {
namespace {

/// Puts the calling thread in the state that kernels run in, and leaves it as it was found.
class KernelScope {
 public:
  explicit KernelScope(int threads)
      : float_mode_(flush_subnormals()), threads_(omp_get_max_threads()), dynamic_(omp_get_dynamic()) {
    // oneDNN cuts its work up for this count, and hangs or leaves parts undone if fewer threads turn up.
    omp_set_num_threads(threads);
    omp_set_dynamic(0);
  }
  ~KernelScope() {
    omp_set_num_threads(threads_);
    omp_set_dynamic(dynamic_);
    restore_float_mode(float_mode_);
  }
  KernelScope(const KernelScope&) = delete;
  KernelScope& operator=(const KernelScope&) = delete;

 private:
  unsigned float_mode_;
  int threads_;
  int dynamic_;
};

/// Starts OpenMP's workers and returns how many threads it grants, which OMP_THREAD_LIMIT and its like can lower.
int start_threads(int wanted) {
  const KernelScope scope(wanted);
  int granted = 0;
#pragma omp parallel reduction(+ : granted)
  {
    flush_subnormals();  // oneDNN's kernels run on these workers too, and do not set the mode themselves.
    ++granted;
  }
  return granted;
}

class CpuStream final : public HostMemoryStream {
 public:
  CpuStream(Team team, MemoryPool& scratch) : HostMemoryStream(scratch), team_(team), dense_(team, scratch) {}

  void launch(const kernels::Kernel& kernel) override {
    const KernelScope scope(team_.threads);
    std::visit([this](const auto& which) { run(which); }, kernel.which());
    flops_ += flops_of(kernel);
  }

  double flops() const override { return flops_; }

 private:
  void run(const kernels::Gemm& gemm) { dense_.run(gemm); }
  void run(const kernels::BatchedGemm& products) { dense_.run(products); }
  void run(const kernels::Convolution& convolution) { dense_.run(convolution); }
  void run(const kernels::Lstm& lstm) { execute(team_, memory(), lstm); }
  void run(const kernels::LstmGradient& gradient) { execute(team_, memory(), gradient); }
  void run(const kernels::InferenceLinear& linear) { execute(team_, memory(), linear); }
  void run(const auto& kernel) { execute(team_, kernel); }

  Team team_;
  double flops_ = 0;
  DenseExecutor dense_;
};

class CpuDevice final : public HostMemoryDevice {
 public:
  explicit CpuDevice(Team team) : team_(team), compute_(team, staging_memory()) {}

  std::string description() const override {
    return fmt::format("cpu ({} thread{}, {}, {})", team_.threads, team_.threads == 1 ? "" : "s", name_of(team_.simd),
                       onednn_version());
  }

  std::string libraries() const override { return onednn_version(); }

  Stream& compute_stream() override { return compute_; }

  std::unique_ptr<Stream> make_side_stream() override {
    return std::make_unique<CpuStream>(Team{1, team_.simd}, staging_memory());
  }

 private:
  Team team_;
  CpuStream compute_;
};

}  // namespace

std::unique_ptr<Device> make_device(Options options) {
  if (options.threads < 1) throw Error("the CPU device needs at least one thread");
  if (options.simd > best_simd()) {
    throw InputError(
        fmt::format("this processor has no {}; its best is {}", name_of(options.simd), name_of(best_simd())));
  }
  return std::make_unique<CpuDevice>(Team{start_threads(options.threads), options.simd});
}

}  // namespace ringfuse::cpu
