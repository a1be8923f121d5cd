#include <fmt/format.h>

#include <ringfuse/core/cuda/dense.hpp>
#include <ringfuse/core/error.hpp>
#include <ringfuse/core/loadable.hpp>

namespace ringfuse::cuda {
namespace {

using kernels::Operand;
using Pass = kernels::Convolution::Pass;

/// An operand as a library needs it: in one type, and aligned to 16 bytes. Whole tensors are; a view of some rows may
/// not be, and then goes through scratch memory.
class Staged {
 public:
  Staged(const Queue& queue, Operand stored, DType type, std::int64_t count)
      : queue_(queue), stored_(stored), count_(count) {
    const bool serves = !stored || (stored.type == type && reinterpret_cast<std::uintptr_t>(stored.data) % 16 == 0);
    if (!serves) buffer_ = queue.scratch.allocate(count * size_of(type));
    place_ = serves ? stored : Operand{buffer_.get(), type};
  }

  Operand place() const { return place_; }

  Operand load() const {
    if (buffer_) execute(queue_, kernels::Convert{stored_, place_, count_});
    return place_;
  }

  void store(std::int64_t columns, Operand bias = {}, bool relu = false) const {
    if (buffer_ || bias || relu) execute(queue_, Epilogue{place_, bias, stored_, count_ / columns, columns, relu});
  }

 private:
  const Queue& queue_;
  Operand stored_;
  std::int64_t count_;
  std::shared_ptr<void> buffer_;
  Operand place_;
};

[[noreturn]] void refuse(const kernels::Gemm& gemm) {
  throw Error(fmt::format("cuBLAS cannot multiply [{0}, {1}] by [{1}, {2}] in {3} on this GPU. Try another --amp",
                          gemm.m, gemm.k, gemm.n, name_of(gemm.a.type)));
}

}  // namespace

void DenseExecutor::run(const Queue& queue, const kernels::Gemm& gemm) {
  if (gemm.m == 0 || gemm.n == 0) return;
  if (gemm.k == 0) {
    stream_.zero(gemm.out.data, gemm.m * gemm.n * size_of(gemm.out.type));
    return execute(queue, Epilogue{gemm.out, gemm.bias, gemm.out, gemm.m, gemm.n, gemm.relu});
  }
  // cuBLAS has no algorithm with a bias for some shapes, and for rows that are no multiple of 16 bytes it may round the
  // sums first. Then we add the bias, to sums that are still fp32.
  const bool may_round_twice = gemm.bias && (gemm.k % 8 != 0 || gemm.n % 8 != 0);
  if ((!may_round_twice && multiply(queue, gemm, gemm.out.type)) || multiply(queue, gemm, DType::fp32)) return;
  refuse(gemm);
}

void DenseExecutor::run_batch(const kernels::Gemm& gemm, std::int64_t batch) {
  if (!call_library(gemm, batch)) refuse(gemm);
}

bool DenseExecutor::call_library(const kernels::Gemm& gemm, std::int64_t batch) {
  if (!gemm_) gemm_ = load_module<GemmModule>().attach(stream_);
  return gemm_->run(gemm, batch, tf32_ && gemm.a.type == DType::fp32);
}

bool DenseExecutor::multiply(const Queue& queue, kernels::Gemm gemm, DType result_type) {
  const DType type = gemm.a.type;
  const Staged a(queue, gemm.a, type, gemm.m * gemm.k);
  const Staged b(queue, gemm.b, type, gemm.k * gemm.n);
  const Staged bias(queue, gemm.bias, type, gemm.n);
  const Staged out(queue, gemm.out, result_type, gemm.m * gemm.n);
  // ReLU is ours in any case: cuBLAS's is a maximum, and does not promise to let NaN through.
  const bool fuses_bias = result_type == type && type != DType::fp32;
  const Operand later_bias = fuses_bias ? Operand{} : gemm.bias;
  gemm.a = a.load();
  gemm.b = b.load();
  gemm.bias = fuses_bias ? bias.load() : Operand{};
  gemm.out = out.place();
  if (!call_library(gemm, 1)) return false;
  out.store(gemm.n, later_bias, gemm.relu);
  return true;
}

void DenseExecutor::run(const Queue& queue, const kernels::Convolution& convolution) {
  const kernels::ImageGeometry& images = convolution.images;
  const Pass pass = convolution.pass;
  const std::int64_t out_pixels = images.batch * images.out_height() * images.out_width();
  const std::int64_t weights = convolution.filters * images.window.size * images.window.size * images.channels;
  if (pass == Pass::weight_gradient && convolution.bias) {
    execute(queue, kernels::ColumnSum{convolution.output, convolution.bias, out_pixels, convolution.filters});
  }
  if (images.batch == 0) {
    if (pass == Pass::weight_gradient)
      stream_.zero(convolution.weight.data, weights * size_of(convolution.weight.type));
    return;
  }

  if (!convolution_) convolution_ = load_module<ConvolutionModule>().attach(stream_);
  const DType type = pass == Pass::forward ? convolution.input.type : convolution.output.type;
  const Staged input(queue, convolution.input, type, images.batch * images.height * images.width * images.channels);
  const Staged weight(queue, convolution.weight, type, weights);
  const Staged output(queue, convolution.output, type, out_pixels * convolution.filters);
  convolution_->run({pass, images, convolution.filters, pass == Pass::input_gradient ? input.place() : input.load(),
                     pass == Pass::weight_gradient ? weight.place() : weight.load(),
                     pass == Pass::forward ? output.place() : output.load()},
                    tf32_ && type == DType::fp32);
  if (pass == Pass::forward) output.store(convolution.filters, convolution.bias, convolution.relu);
  if (pass == Pass::input_gradient) input.store(images.channels);
  if (pass == Pass::weight_gradient) weight.store(weights);
}

}  // namespace ringfuse::cuda
