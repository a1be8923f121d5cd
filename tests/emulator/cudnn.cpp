#include <array>
#include <cstring>
#include <vector>

#include <cudnn.h>

#include "emulator/machine.hpp"

// cuDNN's three convolution passes in NHWC, as plain loops.

using namespace emulator;  // NOLINT(google-build-using-namespace): the C functions must be global.

// NOLINTBEGIN(readability-identifier-naming): cuDNN's names.
struct cudnnContext {
  cudaStream_t stream = nullptr;
};

struct cudnnTensorStruct {
  cudaDataType type;
  int n, c, h, w;

  std::size_t size() const { return std::size_t{1} * n * c * h * w; }
  std::size_t at(int image, int y, int x) const { return ((std::size_t{1} * image * h + y) * w + x) * c; }
};

struct cudnnFilterStruct : cudnnTensorStruct {};

struct cudnnConvolutionStruct {
  int pad_h, pad_w, stride_h, stride_w;
  cudnnMathType_t math = CUDNN_DEFAULT_MATH;
};
// NOLINTEND(readability-identifier-naming)

namespace {

constexpr std::size_t workspace_needed = 1000;

enum Operand { input, weight, output };

struct Problem {
  std::array<cudnnTensorStruct, 3> shapes;
  cudnnConvolutionStruct window;
};

template <class Struct>
cudnnStatus_t create(Struct** handle) {
  *handle = new Struct();
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t destroy(auto* handle) {
  delete handle;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t describe(cudnnTensorStruct& tensor, cudnnTensorFormat_t format, cudnnDataType_t type,
                       std::array<int, 4> nchw) {
  const auto [n, c, h, w] = nchw;
  require(format == CUDNN_TENSOR_NHWC && n > 0 && c > 0 && h > 0 && w > 0, "cuDNN: a tensor is empty or not NHWC");
  tensor = {type == CUDNN_DATA_FLOAT ? CUDA_R_32F : (type == CUDNN_DATA_HALF ? CUDA_R_16F : CUDA_R_16BF), n, c, h, w};
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t check(const Problem& problem, bool is_deterministic, std::size_t* workspace) {
  const auto& [x, w, y] = problem.shapes;
  const cudnnConvolutionStruct& window = problem.window;
  require(x.type == w.type && x.type == y.type, "cuDNN: the tensors' types differ");
  require(x.n == y.n && x.c == w.c && y.c == w.n && y.h == (x.h + 2 * window.pad_h - w.h) / window.stride_h + 1 &&
              y.w == (x.w + 2 * window.pad_w - w.w) / window.stride_w + 1,
          "cuDNN: the shapes do not fit");
  require(window.math != CUDNN_FMA_MATH || x.type == CUDA_R_32F, "cuDNN: 16 bits are kept off the tensor cores");
  require(is_deterministic, "cuDNN: an algorithm that is not deterministic");
  *workspace = workspace_needed;
  return CUDNN_STATUS_SUCCESS;
}

/// Adds one weight row's terms to the operand that is written. The row and the input pixel have `channels` values.
void add_terms(Operand written, float* in, float* row, float& out, int channels) {
  float sum = 0;
  const float upstream = out;
  if (written == output) {
#pragma omp simd reduction(+ : sum)
    for (int c = 0; c < channels; ++c) sum += in[c] * row[c];
    out += sum;
  }
  for (int c = 0; written == input && c < channels; ++c) in[c] += upstream * row[c];
  for (int c = 0; written == weight && c < channels; ++c) row[c] += upstream * in[c];
}

void convolve(const Problem& problem, const std::array<const void*, 3>& data, Operand written) {
  const bool tf32 = problem.shapes[input].type == CUDA_R_32F && problem.window.math != CUDNN_FMA_MATH;
  std::array<std::vector<float>, 3> values;
  for (const Operand operand : {input, weight, output}) {
    values[operand].resize(problem.shapes[operand].size());
    for (std::size_t i = 0; operand != written && i < values[operand].size(); ++i) {
      values[operand][i] = read(data[operand], problem.shapes[operand].type, i);
      if (tf32) values[operand][i] = to_tf32(values[operand][i]);
    }
  }
  const auto& [x, w, y] = problem.shapes;
  for (int pixel = 0; pixel < y.n * y.h * y.w; ++pixel) {
    for (int tap = 0; tap < w.h * w.w; ++tap) {
      const int in_y = pixel / y.w % y.h * problem.window.stride_h - problem.window.pad_h + tap / w.w;
      const int in_x = pixel % y.w * problem.window.stride_w - problem.window.pad_w + tap % w.w;
      if (in_y < 0 || in_y >= x.h || in_x < 0 || in_x >= x.w) continue;
      float* in = &values[input][x.at(pixel / y.w / y.h, in_y, in_x)];
      for (int filter = 0; filter < w.n; ++filter) {
        add_terms(written, in, &values[weight][w.at(filter, 0, tap)], values[output][y.at(0, 0, pixel) + filter], x.c);
      }
    }
  }
  for (std::size_t i = 0; i < values[written].size(); ++i) {
    write(const_cast<void*>(data[written]), x.type, i, values[written][i]);
  }
}

cudnnStatus_t queue_pass(cudnnHandle_t handle, const Problem& problem, const std::array<const void*, 3>& data,
                         Operand written, std::array<const void*, 2> alpha_beta, void* workspace,
                         std::size_t workspace_bytes) {
  const auto& [x, w, y] = problem.shapes;
  const bool is_aligned = x.type == CUDA_R_32F || ((x.c == 4 || x.c % 8 == 0) && y.c % 8 == 0);
  const Call call("cudnnConvolution", name_of(handle->stream),
                  {is_aligned ? "convolution" : "convolution unaligned",
                   static_cast<std::int64_t>((x.size() + w.size() + y.size()) * size_of(x.type)),
                   static_cast<std::int64_t>(2 * y.size() * w.c * w.h * w.w)});
  require(*static_cast<const float*>(alpha_beta[0]) == 1 && *static_cast<const float*>(alpha_beta[1]) == 0,
          "cuDNN: alpha or beta");
  require(workspace_bytes >= workspace_needed && is_device_memory(workspace, workspace_bytes),
          "cuDNN: too little workspace");
  for (const Operand operand : {input, weight, output}) {
    const cudnnTensorStruct& shape = problem.shapes[operand];
    require(is_device_memory(data[operand], shape.size() * size_of(shape.type)) &&
                reinterpret_cast<std::uintptr_t>(data[operand]) % 16 == 0,
            "cuDNN: a tensor is misaligned, not in device memory, or runs past its allocation");
  }
  compute(handle->stream, [=] {
    std::memset(workspace, 0xFF, workspace_bytes);
    convolve(problem, data, written);
  });
  return CUDNN_STATUS_SUCCESS;
}

}  // namespace

extern "C" {

const char* cudnnGetErrorString(cudnnStatus_t /*status*/) { return "emulated error"; }

cudnnStatus_t cudnnCreate(cudnnHandle_t* handle) { return create(handle); }
cudnnStatus_t cudnnDestroy(cudnnHandle_t handle) { return destroy(handle); }
cudnnStatus_t cudnnCreateTensorDescriptor(cudnnTensorDescriptor_t* tensor) { return create(tensor); }
cudnnStatus_t cudnnDestroyTensorDescriptor(cudnnTensorDescriptor_t tensor) { return destroy(tensor); }
cudnnStatus_t cudnnCreateFilterDescriptor(cudnnFilterDescriptor_t* filter) { return create(filter); }
cudnnStatus_t cudnnDestroyFilterDescriptor(cudnnFilterDescriptor_t filter) { return destroy(filter); }
cudnnStatus_t cudnnCreateConvolutionDescriptor(cudnnConvolutionDescriptor_t* window) { return create(window); }
cudnnStatus_t cudnnDestroyConvolutionDescriptor(cudnnConvolutionDescriptor_t window) { return destroy(window); }

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream) {
  handle->stream = stream;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetTensor4dDescriptor(cudnnTensorDescriptor_t tensor, cudnnTensorFormat_t format,
                                         cudnnDataType_t type, int n, int c, int h, int w) {
  return describe(*tensor, format, type, {n, c, h, w});
}

cudnnStatus_t cudnnSetFilter4dDescriptor(cudnnFilterDescriptor_t filter, cudnnDataType_t type,
                                         cudnnTensorFormat_t format, int k, int c, int h, int w) {
  return describe(*filter, format, type, {k, c, h, w});
}

cudnnStatus_t cudnnSetConvolution2dDescriptor(cudnnConvolutionDescriptor_t window, int pad_h, int pad_w, int u, int v,
                                              int dilation_h, int dilation_w, cudnnConvolutionMode_t mode,
                                              cudnnDataType_t compute) {
  require(mode == CUDNN_CROSS_CORRELATION && compute == CUDNN_DATA_FLOAT && dilation_h == 1 && dilation_w == 1,
          "cuDNN: the filter is flipped or dilated, or sums are not in fp32");
  *window = {pad_h, pad_w, u, v};
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetConvolutionMathType(cudnnConvolutionDescriptor_t window, cudnnMathType_t math) {
  window->math = math;
  return CUDNN_STATUS_SUCCESS;
}

/// As in the real library, the faster algorithm does not take every shape.
cudnnStatus_t cudnnGetConvolutionForwardWorkspaceSize(cudnnHandle_t /*handle*/, cudnnTensorDescriptor_t x,
                                                      cudnnFilterDescriptor_t w, cudnnConvolutionDescriptor_t window,
                                                      cudnnTensorDescriptor_t y, cudnnConvolutionFwdAlgo_t algo,
                                                      std::size_t* bytes) {
  if (algo != CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM && w->h > 5) return CUDNN_STATUS_NOT_SUPPORTED;
  return check({{*x, *w, *y}, *window}, true, bytes);
}

cudnnStatus_t cudnnGetConvolutionBackwardDataWorkspaceSize(cudnnHandle_t /*handle*/, cudnnFilterDescriptor_t w,
                                                           cudnnTensorDescriptor_t dy,
                                                           cudnnConvolutionDescriptor_t window,
                                                           cudnnTensorDescriptor_t dx,
                                                           cudnnConvolutionBwdDataAlgo_t algo, std::size_t* bytes) {
  return check({{*dx, *w, *dy}, *window}, algo == CUDNN_CONVOLUTION_BWD_DATA_ALGO_1, bytes);
}

cudnnStatus_t cudnnGetConvolutionBackwardFilterWorkspaceSize(cudnnHandle_t /*handle*/, cudnnTensorDescriptor_t x,
                                                             cudnnTensorDescriptor_t dy,
                                                             cudnnConvolutionDescriptor_t window,
                                                             cudnnFilterDescriptor_t dw,
                                                             cudnnConvolutionBwdFilterAlgo_t algo, std::size_t* bytes) {
  return check({{*x, *dw, *dy}, *window}, algo == CUDNN_CONVOLUTION_BWD_FILTER_ALGO_1, bytes);
}

cudnnStatus_t cudnnConvolutionForward(cudnnHandle_t handle, const void* alpha, cudnnTensorDescriptor_t x_shape,
                                      const void* x, cudnnFilterDescriptor_t w_shape, const void* w,
                                      cudnnConvolutionDescriptor_t window, cudnnConvolutionFwdAlgo_t algo,
                                      void* workspace, std::size_t bytes, const void* beta,
                                      cudnnTensorDescriptor_t y_shape, void* y) {
  std::size_t needed = 0;
  const cudnnStatus_t status =
      cudnnGetConvolutionForwardWorkspaceSize(handle, x_shape, w_shape, window, y_shape, algo, &needed);
  if (status != CUDNN_STATUS_SUCCESS) return status;
  return queue_pass(handle, {{*x_shape, *w_shape, *y_shape}, *window}, {x, w, y}, output, {alpha, beta}, workspace,
                    bytes);
}

cudnnStatus_t cudnnConvolutionBackwardData(cudnnHandle_t handle, const void* alpha, cudnnFilterDescriptor_t w_shape,
                                           const void* w, cudnnTensorDescriptor_t dy_shape, const void* dy,
                                           cudnnConvolutionDescriptor_t window, cudnnConvolutionBwdDataAlgo_t algo,
                                           void* workspace, std::size_t bytes, const void* beta,
                                           cudnnTensorDescriptor_t dx_shape, void* dx) {
  std::size_t needed = 0;
  cudnnGetConvolutionBackwardDataWorkspaceSize(handle, w_shape, dy_shape, window, dx_shape, algo, &needed);
  return queue_pass(handle, {{*dx_shape, *w_shape, *dy_shape}, *window}, {dx, w, dy}, input, {alpha, beta}, workspace,
                    bytes);
}

cudnnStatus_t cudnnConvolutionBackwardFilter(cudnnHandle_t handle, const void* alpha, cudnnTensorDescriptor_t x_shape,
                                             const void* x, cudnnTensorDescriptor_t dy_shape, const void* dy,
                                             cudnnConvolutionDescriptor_t window, cudnnConvolutionBwdFilterAlgo_t algo,
                                             void* workspace, std::size_t bytes, const void* beta,
                                             cudnnFilterDescriptor_t dw_shape, void* dw) {
  std::size_t needed = 0;
  cudnnGetConvolutionBackwardFilterWorkspaceSize(handle, x_shape, dy_shape, window, dw_shape, algo, &needed);
  return queue_pass(handle, {{*x_shape, *dw_shape, *dy_shape}, *window}, {x, dw, dy}, weight, {alpha, beta}, workspace,
                    bytes);
}

}  // extern "C"
