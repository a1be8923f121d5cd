#include <array>
#include <limits>

#include <cudnn.h>
#include <fmt/format.h>

#include <ringfuse/core/cuda/modules.hpp>
#include <ringfuse/core/cuda/owned.hpp>
#include <ringfuse/core/error.hpp>
#include <ringfuse/core/loadable.hpp>
#include <ringfuse/core/plan_cache.hpp>

// Uses cuDNN's classic calls, with the implicit-GEMM algorithms that are documented as deterministic. Those run on
// tensor cores in NHWC, and cuDNN still picks among their kernels by shape.

namespace ringfuse::cuda {
namespace {

using kernels::Convolution;
using Pass = Convolution::Pass;
using Images = Owned<cudnnTensorDescriptor_t, cudnnDestroyTensorDescriptor>;

constexpr auto input_gradient_algorithm = CUDNN_CONVOLUTION_BWD_DATA_ALGO_1;
constexpr auto weight_gradient_algorithm = CUDNN_CONVOLUTION_BWD_FILTER_ALGO_1;

void check(cudnnStatus_t status) {
  if (status == CUDNN_STATUS_SUCCESS) return;
  throw Error(fmt::format("cuDNN failed: {}. CUDNN_LOGLEVEL_DBG=1 with CUDNN_LOGDEST_DBG=stderr says more",
                          cudnnGetErrorString(status)));
}

cudnnDataType_t data_type(DType type) {
  if (type == DType::fp32) return CUDNN_DATA_FLOAT;
  return type == DType::fp16 ? CUDNN_DATA_HALF : CUDNN_DATA_BFLOAT16;
}

/// By default fp32 is rounded to TF32. bf16 gets tensor cores by default, and fp16 by asking.
cudnnMathType_t math_type(DType type, bool tf32) {
  if (type == DType::fp32 && !tf32) return CUDNN_FMA_MATH;
  return type == DType::fp16 ? CUDNN_TENSOR_OP_MATH : CUDNN_DEFAULT_MATH;
}

int as_int(std::int64_t size) {
  if (size <= std::numeric_limits<int>::max()) return static_cast<int>(size);
  throw InputError(fmt::format(
      "a convolution has {} values, but cuDNN takes fewer than 2^31. Split the batch with --accumulate", size));
}

/// cuDNN takes the sizes in this order whatever the layout.
void describe(Images& images, DType type, std::int64_t batch, std::int64_t channels, std::int64_t height,
              std::int64_t width) {
  as_int(batch * channels * height * width);
  check(cudnnCreateTensorDescriptor(images.out()));
  check(cudnnSetTensor4dDescriptor(images.get(), CUDNN_TENSOR_NHWC, data_type(type), as_int(batch), as_int(channels),
                                   as_int(height), as_int(width)));
}

/// The descriptors and the workspace's size for one pass over one shape.
class Plan {
 public:
  Plan(cudnnHandle_t handle, const Convolution& conv, bool tf32) : handle_(handle) {
    const kernels::ImageGeometry& images = conv.images;
    const DType type = conv.input.type;
    describe(input_, type, images.batch, images.channels, images.height, images.width);
    describe(output_, type, images.batch, conv.filters, images.out_height(), images.out_width());

    const int size = as_int(images.window.size);
    const int stride = as_int(images.window.stride);
    const int padding = as_int(images.window.padding);
    check(cudnnCreateFilterDescriptor(weight_.out()));
    check(cudnnSetFilter4dDescriptor(weight_.get(), data_type(type), CUDNN_TENSOR_NHWC, as_int(conv.filters),
                                     as_int(images.channels), size, size));
    check(cudnnCreateConvolutionDescriptor(window_.out()));
    check(cudnnSetConvolution2dDescriptor(window_.get(), padding, padding, stride, stride, 1, 1,
                                          CUDNN_CROSS_CORRELATION, CUDNN_DATA_FLOAT));
    check(cudnnSetConvolutionMathType(window_.get(), math_type(type, tf32)));

    if (conv.pass == Pass::forward && find_workspace_bytes(conv.pass) != CUDNN_STATUS_SUCCESS) {
      forward_algorithm_ = CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM;  // Slower, but it takes every shape.
    }
    check(find_workspace_bytes(conv.pass));
  }

  void run(const Convolution& conv, MemoryPool& scratch) const {
    const float one = 1;
    const float zero = 0;
    const std::shared_ptr<void> workspace = scratch.allocate(static_cast<std::int64_t>(workspace_bytes_));
    switch (conv.pass) {
      case Pass::forward:
        return check(cudnnConvolutionForward(handle_, &one, input_.get(), conv.input.data, weight_.get(),
                                             conv.weight.data, window_.get(), forward_algorithm_, workspace.get(),
                                             workspace_bytes_, &zero, output_.get(), conv.output.data));
      case Pass::input_gradient:
        return check(cudnnConvolutionBackwardData(
            handle_, &one, weight_.get(), conv.weight.data, output_.get(), conv.output.data, window_.get(),
            input_gradient_algorithm, workspace.get(), workspace_bytes_, &zero, input_.get(), conv.input.data));
      case Pass::weight_gradient:
        return check(cudnnConvolutionBackwardFilter(
            handle_, &one, input_.get(), conv.input.data, output_.get(), conv.output.data, window_.get(),
            weight_gradient_algorithm, workspace.get(), workspace_bytes_, &zero, weight_.get(), conv.weight.data));
    }
  }

 private:
  cudnnStatus_t find_workspace_bytes(Pass pass) {
    if (pass == Pass::forward) {
      return cudnnGetConvolutionForwardWorkspaceSize(handle_, input_.get(), weight_.get(), window_.get(), output_.get(),
                                                     forward_algorithm_, &workspace_bytes_);
    }
    if (pass == Pass::input_gradient) {
      return cudnnGetConvolutionBackwardDataWorkspaceSize(handle_, weight_.get(), output_.get(), window_.get(),
                                                          input_.get(), input_gradient_algorithm, &workspace_bytes_);
    }
    return cudnnGetConvolutionBackwardFilterWorkspaceSize(handle_, input_.get(), output_.get(), window_.get(),
                                                          weight_.get(), weight_gradient_algorithm, &workspace_bytes_);
  }

  cudnnHandle_t handle_;
  Images input_;
  Images output_;
  Owned<cudnnFilterDescriptor_t, cudnnDestroyFilterDescriptor> weight_;
  Owned<cudnnConvolutionDescriptor_t, cudnnDestroyConvolutionDescriptor> window_;
  cudnnConvolutionFwdAlgo_t forward_algorithm_ = CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM;
  std::size_t workspace_bytes_ = 0;
};

class Cudnn final : public ConvolutionLibrary {
 public:
  explicit Cudnn(Stream& stream) : scratch_(stream.memory()) {
    auto* native = static_cast<cudaStream_t>(stream.bind_to_thread());
    check(cudnnCreate(handle_.out()));
    check(cudnnSetStream(handle_.get(), native));
  }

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
    plans_.find_or(key, [&] { return std::make_unique<Plan>(handle_.get(), conv, tf32); })->run(conv, scratch_);
  }

 private:
  using Key = std::array<std::int64_t, 11>;

  MemoryPool& scratch_;
  Owned<cudnnHandle_t, cudnnDestroy> handle_;
  PlanCache<Key, std::unique_ptr<Plan>> plans_;
};

std::unique_ptr<ConvolutionLibrary> attach(Stream& stream) { return std::make_unique<Cudnn>(stream); }

constexpr ConvolutionModule functions{attach};

}  // namespace
}  // namespace ringfuse::cuda

RINGFUSE_EXPORT_MODULE(ringfuse::cuda::functions);
