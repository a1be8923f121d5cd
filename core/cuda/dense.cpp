#include <fmt/format.h>

#include <ringfuse/core/cuda/dense.hpp>
#include <ringfuse/core/cuda/staged.hpp>
#include <ringfuse/core/error.hpp>
#include <ringfuse/core/module_loader.hpp>
#include <ringfuse/core/shape.hpp>

namespace ringfuse::cuda {
namespace {

using kernels::Gemm;
using kernels::Operand;
using Pass = kernels::Convolution::Pass;

/// The fast tensor-core kernels need rows that start at multiples of 16 bytes. Copying an operand to get that pays in
/// a product of this many multiplications.
constexpr double large_product = 1 << 28;

std::int64_t padded_row(std::int64_t size) { return size % 8 == 0 ? size : round_up(size, size > 1024 ? 128 : 8); }

/// The sizes that cuBLAS gets.
struct ProductSize {
  std::int64_t m;
  std::int64_t n;
  std::int64_t k;

  bool operator==(const ProductSize&) const = default;
};

ProductSize padded_size(const Gemm& gemm, bool tf32) {
  const double work = static_cast<double>(gemm.m) * static_cast<double>(gemm.n) * static_cast<double>(gemm.k);
  if (work < large_product || (gemm.a.type == DType::fp32 && !tf32)) return {gemm.m, gemm.n, gemm.k};
  const bool k_runs_along_rows = !gemm.transpose_a || gemm.transpose_b;
  return {gemm.transpose_a ? padded_row(gemm.m) : gemm.m, padded_row(gemm.n),
          k_runs_along_rows ? padded_row(gemm.k) : gemm.k};
}

MatrixSize as_stored(std::int64_t rows, std::int64_t columns, bool transposed) {
  return transposed ? MatrixSize{columns, rows} : MatrixSize{rows, columns};
}

[[noreturn]] void throw_unsupported(const Gemm& gemm) {
  throw Error(fmt::format("cuBLAS cannot multiply [{0}, {1}] by [{1}, {2}] in {3} on this GPU. Try another --amp",
                          gemm.m, gemm.k, gemm.n, name_of(gemm.a.type)));
}

}  // namespace

void DenseExecutor::run(const Queue& queue, const Gemm& gemm) {
  if (gemm.m == 0 || gemm.n == 0) return;
  if (gemm.gelu_input) return run_with_gelu(queue, gemm);
  if (gemm.k == 0) {
    stream_.zero(gemm.out.data, gemm.m * gemm.n * size_of(gemm.out.type));
    return execute(queue,
                   Epilogue{gemm.out, gemm.bias, gemm.out, gemm.m, gemm.n, gemm.activation == Gemm::Activation::relu});
  }
  // cuBLAS has no algorithm with a bias for some shapes, and for rows that are no multiple of 16 bytes it may round the
  // sums first. Then we add the bias, to sums that are still fp32.
  const ProductSize size = padded_size(gemm, tf32_);
  const bool may_round_twice = gemm.bias && (size.k % 8 != 0 || size.n % 8 != 0);
  if ((!may_round_twice && multiply(queue, gemm, gemm.out.type)) || multiply(queue, gemm, DType::fp32)) return;
  throw_unsupported(gemm);
}

void DenseExecutor::run_with_gelu(const Queue& queue, const Gemm& gemm) {
  const bool may_fuse = gemm.a.type != DType::fp32 && gemm.out.type == gemm.a.type && gemm.k > 0 && gemm.k % 8 == 0 &&
                        gemm.n % 8 == 0 && padded_size(gemm, tf32_) == ProductSize{gemm.m, gemm.n, gemm.k} &&
                        reinterpret_cast<std::uintptr_t>(gemm.gelu_input.data) % 16 == 0;
  if (may_fuse && multiply(queue, gemm, gemm.out.type)) return;
  kernels::run_with_unfused_gelu(gemm, [&]<class Part>(const Part& part) {
    if constexpr (std::is_same_v<Part, Gemm>) {
      run(queue, part);
    } else {
      execute(queue, part);
    }
  });
}

void DenseExecutor::run_batch(const Gemm& gemm, std::int64_t batch) {
  if (!call_library(gemm, batch)) throw_unsupported(gemm);
}

bool DenseExecutor::call_library(const Gemm& gemm, std::int64_t batch) {
  if (!gemm_) gemm_ = load_module<GemmModule>().attach(stream_);
  return gemm_->run(gemm, batch, tf32_ && gemm.a.type == DType::fp32);
}

bool DenseExecutor::multiply(const Queue& queue, const Gemm& gemm, DType result_type) {
  const DType type = gemm.a.type;
  const auto [m, n, k] = padded_size(gemm, tf32_);
  const Staged a(queue, gemm.a, type, as_stored(gemm.m, gemm.k, gemm.transpose_a), as_stored(m, k, gemm.transpose_a));
  const Staged b(queue, gemm.b, type, as_stored(gemm.k, gemm.n, gemm.transpose_b), as_stored(k, n, gemm.transpose_b));
  const Staged bias(queue, gemm.bias, type, {1, gemm.n}, {1, n});
  const Staged out(queue, gemm.out, result_type, {gemm.m, gemm.n}, {m, n});
  // We always apply ReLU ourselves: cuBLAS's is a maximum, and does not promise to let NaN through.
  const bool fuses_bias = result_type == type && type != DType::fp32;
  const Gemm bare{a.load(),
                  b.load(),
                  out.place(),
                  m,
                  n,
                  k,
                  gemm.transpose_a,
                  gemm.transpose_b,
                  fuses_bias ? bias.load() : Operand(),
                  gemm.activation,
                  gemm.gelu_input};
  if (!call_library(bare, 1)) return false;
  out.store(fuses_bias ? Operand() : gemm.bias, gemm.activation == Gemm::Activation::relu);
  return true;
}

void DenseExecutor::run(const Queue& queue, const kernels::Convolution& convolution) {
  if (!convolution_) convolution_ = load_module<ConvolutionModule>().attach(stream_, gpu_);
  const kernels::WindowGeometry& images = convolution.images;
  const Pass pass = convolution.pass;
  const std::int64_t in_pixels = images.batch * images.in_pixels();
  const std::int64_t out_pixels = images.batch * images.out_pixels();
  if (pass == Pass::weight_gradient && convolution.bias) {
    execute(queue, kernels::ColumnSum{convolution.output, convolution.bias, out_pixels, convolution.filters});
  }
  if (images.batch == 0) {
    if (pass == Pass::weight_gradient)
      stream_.zero(convolution.weight.data, convolution.weight_size() * size_of(convolution.weight.type));
    return;
  }

  const DType type = pass == Pass::forward ? convolution.input.type : convolution.output.type;
  const bool tf32 = tf32_ && type == DType::fp32;
  kernels::Convolution padded{pass, images, convolution.filters, convolution.groups};
  if ((type != DType::fp32 || tf32) && convolution.groups == 1) {
    // Tensor cores need a multiple of eight channels. For a first layer's few, cuDNN has 2-D kernels that take four.
    padded.images.channels = round_up(images.channels, images.channels <= 4 && convolution.axes().size() == 2 ? 4 : 8);
    padded.filters = round_up(padded.filters, 8);
  }
  const auto weight_rows = [](const kernels::Convolution& conv) {
    return MatrixSize{conv.filters * conv.images.taps(), conv.images.channels / conv.groups};
  };
  const Staged input(queue, convolution.input, type, {in_pixels, images.channels}, {in_pixels, padded.images.channels});
  const Staged weight(queue, convolution.weight, type, weight_rows(convolution), weight_rows(padded));
  const Staged output(queue, convolution.output, type, {out_pixels, convolution.filters}, {out_pixels, padded.filters});
  padded.input = pass == Pass::input_gradient ? input.place() : input.load();
  padded.weight = pass == Pass::weight_gradient ? weight.place() : weight.load();
  padded.output = pass == Pass::forward ? output.place() : output.load();
  convolution_->run(padded, tf32);
  if (pass == Pass::forward) output.store(convolution.bias, convolution.relu);
  if (pass == Pass::input_gradient) input.store(convolution.bias, /*relu=*/false);
  if (pass == Pass::weight_gradient) weight.store();
}

}  // namespace ringfuse::cuda
