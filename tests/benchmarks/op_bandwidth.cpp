#include <algorithm>
#include <functional>
#include <string>
#include <string_view>

#include <fmt/format.h>

#include <ringfuse/core/cpu/device.hpp>
#include <ringfuse/core/cpu/team.hpp>
#include <ringfuse/core/ops/create.hpp>
#include <ringfuse/core/ops/elementwise.hpp>
#include <ringfuse/core/ops/reduce.hpp>
#include <ringfuse/core/stopwatch.hpp>

// Measures the general ops on the CPU, beside plain loops that move as many bytes in the same way: one array read (for
// a reduction), one read and one written, or two read and one written. Every array has 256 MiB.
//
//     op_bandwidth [THREADS [PART OF A NAME]]

namespace ringfuse {
namespace {

constexpr std::int64_t array_bytes = std::int64_t{256} << 20;
constexpr int repeats = 5;

double seconds_of(const std::function<void()>& work) {
  const Stopwatch stopwatch;
  work();
  return stopwatch.seconds();
}

enum class Loop : std::uint8_t { read, copy, triad };

class Benchmark {
 public:
  Benchmark(int threads, std::string_view filter)
      : team_{threads, cpu::best_simd()}, device_(cpu::make_device({.threads = threads})), filter_(filter) {}

  void run(DType type) {
    type_ = type;
    const std::int64_t count = array_bytes / size_of(type);
    const Variable x = values({count / 1024, 1024});
    const Variable y = values(x.shape());
    const Variable row = values({1024});
    const Variable column = values({count / 1024, 1});
    const Variable pixels = ops::reshape(x, {-1, 32});
    const Variable channels = values({32});
    x_ = x.value().data<float>();
    y_ = y.value().data<float>();

    measure("add", Loop::triad, [&] { return x + y; });
    measure("multiply", Loop::triad, [&] { return x * y; });
    measure("divide", Loop::triad, [&] { return x / y; });
    measure("add a row", Loop::copy, [&] { return x + row; });
    measure("add a row of 32", Loop::copy, [&] { return pixels + channels; });
    measure("multiply by a column", Loop::copy, [&] { return x * column; });
    measure("multiply by a number", Loop::copy, [&] { return x * 3; });
    measure("relu", Loop::copy, [&] { return ops::relu(x); });
    measure("sqrt", Loop::copy, [&] { return ops::sqrt(x); });
    measure("silu", Loop::copy, [&] { return ops::silu(x); });
    measure("gelu, tanh", Loop::copy, [&] { return ops::gelu(x); });
    measure("gelu, exact", Loop::copy, [&] { return ops::gelu_erf(x); });
    measure("sin", Loop::copy, [&] { return ops::sin(x); });
    measure("sum of all", Loop::read, [&] { return ops::sum(x); });
    measure("sum of rows", Loop::read, [&] { return ops::sum(x, 1); });
    measure("sum of rows of 32", Loop::read, [&] { return ops::sum(pixels, 1); });
    measure("sum of columns", Loop::read, [&] { return ops::sum(x, 0); });
    measure("sum of 32 columns", Loop::read, [&] { return ops::sum(pixels, 0); });
    measure("amax of rows", Loop::read, [&] { return ops::amax(x, 1); });
    measure("amax of columns", Loop::read, [&] { return ops::amax(x, 0); });
    measure("softmax", Loop::copy, [&] { return ops::softmax(x, -1); });
    measure("cat", Loop::copy, [&] { return ops::cat(ops::chunk(x, 2, 1), 1); });
    measure("transpose", Loop::copy, [&] { return ops::transpose(ops::reshape(x, {-1, 1024, 1024}), 1, 2); });
    measure("split heads", Loop::copy, [&] { return ops::transpose(ops::reshape(x, {-1, 256, 16, 64}), 1, 2); });
  }

  void run_small() {
    const Variable x = values({4, 16});
    const auto print = [](std::string_view name, const std::function<void()>& op) {
      constexpr int calls = 2000;
      double best = 1e9;
      for (int i = 0; i < repeats; ++i) {
        best = std::min(best, seconds_of([&] {
                          for (int call = 0; call < calls; ++call) op();
                        }));
      }
      fmt::print("{} of 64 values: {:.2f} us\n", name, best / calls * 1e6);
    };
    print("add", [&] { ops::add(x, x); });
    print("sum", [&] { ops::sum(x, 1); });
  }

 private:
  Variable values(const Shape& shape) const {
    const Variable steps = ops::arange(*device_, element_count(shape)) * 1e-7 + 0.5;
    return ops::reshape(steps.to(type_), shape);
  }

  void run_loop(Loop loop) const {
    static constexpr std::int64_t lanes = 64;
    const Tensor result = Tensor::empty(*device_, {array_bytes / 4});
    team_.parallel_for(result.size() / lanes, lanes, [loop, x = x_, y = y_, out = result.data<float>()](Range part) {
      const std::int64_t begin = part.begin * lanes;
      const std::int64_t end = part.end() * lanes;
      if (loop == Loop::read) {
        float sums[lanes] = {};
        for (std::int64_t i = begin; i < end; i += lanes) {
#pragma omp simd
          for (std::int64_t lane = 0; lane < lanes; ++lane) sums[lane] += x[i + lane];
        }
        std::copy_n(sums, lanes, out + begin);
      } else if (loop == Loop::copy) {
#pragma omp simd
        for (std::int64_t i = begin; i < end; ++i) out[i] = 3 * x[i];  // A plain copy would become a call of memcpy.
      } else {
#pragma omp simd
        for (std::int64_t i = begin; i < end; ++i) out[i] = x[i] + 3 * y[i];
      }
    });
  }

  /// The op and the loop take turns, and each one's best time counts.
  void measure(std::string_view name, Loop loop, const std::function<Variable()>& op) const {
    if (name.find(filter_) == std::string_view::npos) return;
    double op_seconds = 1e9;
    double loop_seconds = 1e9;
    for (int i = 0; i < repeats; ++i) {
      op_seconds = std::min(op_seconds, seconds_of([&] { op().value(); }));
      loop_seconds = std::min(loop_seconds, seconds_of([&] { run_loop(loop); }));
    }
    const double gigabytes = (static_cast<int>(loop) + 1) * static_cast<double>(array_bytes) / 1e9;
    fmt::print("{:<22} {}  {:5.1f} GB/s  {:4.0f}% of {:.1f}\n", name, name_of(type_), gigabytes / op_seconds,
               100 * loop_seconds / op_seconds, gigabytes / loop_seconds);
  }

  cpu::Team team_;
  std::unique_ptr<Device> device_;
  std::string_view filter_;
  DType type_ = DType::fp32;
  const float* x_ = nullptr;
  const float* y_ = nullptr;
};

}  // namespace
}  // namespace ringfuse

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape): a failure should end the benchmark.
  ringfuse::Benchmark benchmark(argc > 1 ? std::stoi(argv[1]) : 1, argc > 2 ? argv[2] : "");
  benchmark.run(ringfuse::DType::fp32);
  benchmark.run(ringfuse::DType::bf16);
  benchmark.run_small();
}
