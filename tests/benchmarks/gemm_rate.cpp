#include <algorithm>
#include <array>
#include <cmath>
#include <set>
#include <string>
#include <vector>

#include <fmt/format.h>
#include <omp.h>

#include <ringfuse/core/cpu/device.hpp>
#include <ringfuse/core/cpu/onednn_kernels.hpp>
#include <ringfuse/core/kernels/kernel.hpp>
#include <ringfuse/core/stopwatch.hpp>
#include <ringfuse/core/tensor.hpp>

// Measures our GEMM and oneDNN's matmul on one thread, on products of the built-in models. Its last lines give the best
// rate for each type. The argument `quick` shortens it. To hold both to AVX2:
//
//     ONEDNN_MAX_CPU_ISA=AVX2 gemm_rate avx2

namespace ringfuse {
namespace {

using kernels::Gemm;
using Run = std::function<void(const Gemm&)>;

const std::array products{Gemm{.m = 128, .n = 1024, .k = 1024, .transpose_b = true},
                          Gemm{.m = 1024, .n = 1024, .k = 128, .transpose_a = true},
                          Gemm{.m = 2048, .n = 512, .k = 128},
                          Gemm{.m = 128, .n = 512, .k = 2048, .transpose_a = true},
                          Gemm{.m = 2048, .n = 1024, .k = 256, .transpose_b = true},
                          Gemm{.m = 1024, .n = 3072, .k = 768},
                          Gemm{.m = 1024, .n = 768, .k = 3072, .transpose_b = true},
                          Gemm{.m = 768, .n = 3072, .k = 1024, .transpose_a = true}};

Tensor operand_of(Device& device, std::int64_t count, DType type) {
  std::vector<float> values(count);
  for (std::int64_t i = 0; i < count; ++i) values[i] = std::sin(static_cast<float>(i % 1009));
  return Tensor::from_floats(device, {count}, values).to(type);
}

/// The best GFLOP/s of each. They take turns, so that a busy spell of the machine slows all of them.
std::vector<double> rates_of(Device& device, Gemm gemm, DType type, const std::vector<Run>& runs, double seconds) {
  const Tensor a = operand_of(device, gemm.m * gemm.k, type);
  const Tensor b = operand_of(device, gemm.k * gemm.n, type);
  const Tensor out = Tensor::empty(device, {gemm.m * gemm.n}, gemm.transpose_a ? DType::fp32 : type);
  gemm.a = a.operand();
  gemm.b = b.operand();
  gemm.out = out.operand();
  std::vector<double> rates(runs.size());
  for (const Stopwatch total; total.seconds() < seconds;) {
    for (std::size_t i = 0; i < runs.size(); ++i) {
      const Stopwatch stopwatch;
      runs[i](gemm);
      rates[i] = std::max(rates[i], flops_of(gemm) / stopwatch.seconds() / 1e9);
    }
  }
  return rates;
}

void measure(cpu::Team team, double seconds_each) {
  const auto device = cpu::make_device({team.threads, team.simd});
  std::string summary;
  for (const DType type : {DType::fp32, DType::fp16, DType::bf16}) {
    std::vector<Run> runs{[&](const Gemm& gemm) { device->compute_stream().launch(gemm); }};
    if (type == DType::fp32 || (type == DType::bf16 && team.multiplies_bf16()))
      runs.push_back(cpu::make_onednn_gemm(team, device->memory()));
    double best = 0;
    for (const Gemm& gemm : products) {
      const std::vector<double> rates = rates_of(*device, gemm, type, runs, seconds_each);
      best = std::max(best, std::ranges::max(rates));
      fmt::print("{} {:4} x {:4} x {:4} {}{}  ours {:4.0f} GFLOP/s{}\n", name_of(type), gemm.m, gemm.n, gemm.k,
                 gemm.transpose_a ? 'T' : 'N', gemm.transpose_b ? 'T' : 'N', rates[0],
                 rates.size() > 1 ? fmt::format(", oneDNN {:4.0f}", rates[1]) : "");
    }
    summary += fmt::format("best {} {:.1f}\n", name_of(type), best);
  }
  fmt::print("{}", summary);
}

}  // namespace
}  // namespace ringfuse

int main(int count, char** words) {
  using namespace ringfuse::cpu;  // NOLINT(google-build-using-namespace)
  omp_set_num_threads(1);
  const std::set<std::string> arguments(words + 1, words + count);
  ringfuse::measure({1, arguments.contains("avx2") ? Simd::avx2 : best_simd()},
                    arguments.contains("quick") ? 0.05 : 0.4);
}
