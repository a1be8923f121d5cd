#include <algorithm>
#include <cstring>
#include <map>
#include <memory>
#include <sstream>
#include <vector>

#include <cudnn.h>

#include "emulator/convolution.hpp"

// cuDNN's graph API, for graphs of one convolution.

// NOLINTBEGIN(google-build-using-namespace): the C functions must be global.
using namespace emulator;
using namespace emulator::convolution;
// NOLINTEND(google-build-using-namespace)

struct cudnnContext {  // NOLINT(readability-identifier-naming): cuDNN's name.
  cudaStream_t stream = nullptr;
  int gpu = current_gpu();
};

namespace {

using Attribute = cudnnBackendAttributeName_t;

constexpr std::int64_t workspace_needed = 1000;

/// The engines that each heuristic suggests, best first. The product must skip all but the last two at times.
enum class Engine : std::uint8_t { atomics, small_windows, huge_workspace, fails_to_run, tensor_cores, plain, count };

struct Descriptor {
  cudnnBackendDescriptorType_t type;
  bool is_final = false;
  Engine engine = Engine::count;
  std::map<Attribute, std::vector<std::int64_t>> values;
  std::map<Attribute, std::shared_ptr<const Descriptor>> parts;

  const std::vector<std::int64_t>& all(Attribute name) const {
    require(values.contains(name), "cuDNN: an attribute was not set");
    return values.at(name);
  }
  std::int64_t one(Attribute name) const { return all(name).at(0); }
  const Descriptor& part(Attribute name) const {
    require(parts.contains(name), "cuDNN: a descriptor was not set");
    return *parts.at(name);
  }
};

Descriptor& ours(cudnnBackendDescriptor_t handle) { return *static_cast<Descriptor*>(handle); }

/// The values from `first` on, with `absent` for the depth of a 2-D convolution.
PerAxis per_axis(const std::vector<std::int64_t>& values, std::size_t first, std::int64_t axes, int absent) {
  require((axes == 2 || axes == 3) && values.size() == first + axes, "cuDNN: the numbers of axes differ");
  PerAxis each{absent};
  for (std::int64_t axis = 0; axis < axes; ++axis) each[3 - axes + axis] = static_cast<int>(values[first + axis]);
  return each;
}

Images images_in(const Descriptor& tensor, std::int64_t axes) {
  const std::vector<std::int64_t>& size = tensor.all(CUDNN_ATTR_TENSOR_DIMENSIONS);
  const PerAxis sides = per_axis(size, 2, axes, 1);
  const std::int64_t row = size[1] * sides[2];
  std::vector<std::int64_t> strides{row * sides[1] * sides[0], 1, row * sides[1], row, size[1]};
  if (axes == 2) strides.erase(strides.begin() + 2);
  require(std::ranges::min(size) > 0 && tensor.all(CUDNN_ATTR_TENSOR_STRIDES) == strides,
          "cuDNN: a tensor is empty or not channels-last");
  const std::int64_t type = tensor.one(CUDNN_ATTR_TENSOR_DATA_TYPE);
  return {type == CUDNN_DATA_FLOAT ? CUDA_R_32F : (type == CUDNN_DATA_HALF ? CUDA_R_16F : CUDA_R_16BF),
          static_cast<int>(size[0]), static_cast<int>(size[1]), sides};
}

struct Operation {
  Operand written = output;
  std::array<const Descriptor*, 3> tensors{};
  Problem problem{};

  explicit Operation(const Descriptor& graph) {
    const Descriptor& pass = graph.part(CUDNN_ATTR_OPERATIONGRAPH_OPS);
    if (pass.type == CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR) {
      read(pass, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA,
           {CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W,
            CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y});
    } else if (pass.type == CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR) {
      written = input;
      read(pass, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA,
           {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W,
            CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY});
    } else {
      written = weight;
      read(pass, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA,
           {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW,
            CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY});
    }
  }

  /// A pass's beta and its window are the two attributes after its alpha.
  void read(const Descriptor& pass, Attribute alpha, const std::array<Attribute, 3>& names) {
    require(pass.one(alpha) == std::bit_cast<std::int32_t>(1.0F) && pass.one(static_cast<Attribute>(alpha + 1)) == 0,
            "cuDNN: alpha or beta");
    const Descriptor& window = pass.part(static_cast<Attribute>(alpha + 2));
    const std::int64_t axes = window.one(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS);
    problem.stride = per_axis(window.all(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES), 0, axes, 1);
    problem.padding = per_axis(window.all(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS), 0, axes, 0);
    problem.dilation = per_axis(window.all(CUDNN_ATTR_CONVOLUTION_DILATIONS), 0, axes, 1);
    require(window.one(CUDNN_ATTR_CONVOLUTION_CONV_MODE) == CUDNN_CROSS_CORRELATION &&
                window.one(CUDNN_ATTR_CONVOLUTION_COMP_TYPE) == CUDNN_DATA_FLOAT &&
                window.all(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS) == window.all(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS),
            "cuDNN: the filter is flipped or off centre, or sums are not in fp32");
    for (const Operand operand : {input, weight, output}) {
      tensors[operand] = &pass.part(names[operand]);
      problem.shapes[operand] = images_in(*tensors[operand], axes);
    }
    const auto& [x, w, y] = problem.shapes;
    require(x.type == w.type && x.type == y.type, "cuDNN: the tensors' types differ");
    require(x.n == y.n && x.c % w.c == 0 && y.c == w.n && w.n % problem.groups() == 0,
            "cuDNN: the channels do not fit");
    for (int axis = 0; axis < 3; ++axis) {
      const int room = x.sides[axis] + 2 * problem.padding[axis] - problem.dilation[axis] * (w.sides[axis] - 1) - 1;
      require(room >= 0 && y.sides[axis] == room / problem.stride[axis] + 1, "cuDNN: the sides do not fit");
    }
  }

  /// tests/gpu/check_cudnn_graphs.cpp reads the text after the colon.
  Cost cost(bool tf32) const {
    const auto& [x, w, y] = problem.shapes;
    const bool is_aligned = (x.type == CUDA_R_32F && !tf32) || ((w.c == 4 || w.c % 8 == 0) && y.c % 8 == 0);
    std::ostringstream what;
    what << "convolution" << (is_aligned ? "" : " unaligned") << ": " << name_of(x.type);
    const int pass = written == output ? 0 : written + 1;
    for (const int size : {int{tf32}, pass, x.n, x.c, w.n, problem.groups()}) what << ' ' << size;
    for (int axis = 0; axis < 3; ++axis) {
      for (const PerAxis& each : {x.sides, y.sides, w.sides, problem.stride, problem.padding, problem.dilation})
        what << ' ' << each[axis];
    }
    return {what.str(), static_cast<std::int64_t>((x.size() + w.size() + y.size()) * size_of(x.type)),
            static_cast<std::int64_t>(2 * y.size() * w.c * w.pixels())};
  }
};

const Descriptor& configuration_of(const Descriptor& plan) {
  return plan.part(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG);
}

Operation operation_of(const Descriptor& plan) {
  return Operation(configuration_of(plan).part(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH));
}

std::int64_t workspace_of(Engine engine) {
  return engine == Engine::huge_workspace ? std::int64_t{1} << 40 : workspace_needed;
}

}  // namespace

extern "C" {

const char* cudnnGetErrorString(cudnnStatus_t /*status*/) { return "emulated error"; }
void cudnnGetLastErrorString(char* message, std::size_t /*size*/) { *message = '\0'; }
std::size_t cudnnGetVersion() { return CUDNN_VERSION; }

cudnnStatus_t cudnnCreate(cudnnHandle_t* handle) {
  *handle = new cudnnContext();
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnDestroy(cudnnHandle_t handle) {
  delete handle;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream) {
  handle->stream = stream;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnGetStream(cudnnHandle_t handle, cudaStream_t* stream) {
  require(handle->gpu == current_gpu(), "cuDNN: the handle is of another device");
  *stream = handle->stream;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendCreateDescriptor(cudnnBackendDescriptorType_t type, cudnnBackendDescriptor_t* descriptor) {
  *descriptor = new Descriptor{type};
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendDestroyDescriptor(cudnnBackendDescriptor_t descriptor) {
  delete &ours(descriptor);
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendSetAttribute(cudnnBackendDescriptor_t descriptor, Attribute name,
                                       cudnnBackendAttributeType_t type, std::int64_t count, const void* values) {
  require(!ours(descriptor).is_final, "cuDNN: an attribute is set after finalizing");
  if (type == CUDNN_TYPE_BACKEND_DESCRIPTOR) {
    const Descriptor& part = ours(*static_cast<const cudnnBackendDescriptor_t*>(values));
    require(count == 1 && part.is_final, "cuDNN: a descriptor is used before it is finalized");
    ours(descriptor).parts[name] = std::make_shared<Descriptor>(part);
    return CUDNN_STATUS_SUCCESS;
  }
  const std::size_t size = type == CUDNN_TYPE_INT64 || type == CUDNN_TYPE_VOID_PTR || type == CUDNN_TYPE_HANDLE ? 8 : 4;
  std::vector<std::int64_t>& kept = ours(descriptor).values[name] = std::vector<std::int64_t>(count);
  for (std::int64_t i = 0; i < count; ++i) std::memcpy(&kept[i], static_cast<const char*>(values) + i * size, size);
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendFinalize(cudnnBackendDescriptor_t descriptor) {
  Descriptor& each = ours(descriptor);
  if (each.type == CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR) {
    const Call call("cudnnPlan");
    const bool is_large = operation_of(each).problem.shapes[weight].sides[1] > 5;
    if (is_large && configuration_of(each).engine == Engine::small_windows) return CUDNN_STATUS_NOT_SUPPORTED;
  }
  each.is_final = true;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendGetAttribute(cudnnBackendDescriptor_t descriptor, Attribute name,
                                       cudnnBackendAttributeType_t /*type*/, std::int64_t wanted, std::int64_t* count,
                                       void* values) {
  const Descriptor& each = ours(descriptor);
  require(each.is_final, "cuDNN: an attribute is read before finalizing");
  auto* places = static_cast<cudnnBackendDescriptor_t*>(values);
  *count = 1;
  if (name == CUDNN_ATTR_ENGINEHEUR_RESULTS) {
    *count = static_cast<std::int64_t>(Engine::count);
    for (std::int64_t i = 0; i < std::min(wanted, *count); ++i)
      ours(places[i]) = {CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, true, static_cast<Engine>(i), {}, each.parts};
  } else if (name == CUDNN_ATTR_ENGINECFG_ENGINE) {
    ours(places[0]) = {CUDNN_BACKEND_ENGINE_DESCRIPTOR, true, each.engine};
  } else if (name == CUDNN_ATTR_ENGINE_NUMERICAL_NOTE) {
    *count = each.engine == Engine::plain ? 0 : 1;
    *static_cast<cudnnBackendNumericalNote_t*>(values) =
        each.engine == Engine::atomics ? CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC : CUDNN_NUMERICAL_NOTE_TENSOR_CORE;
  } else {
    require(name == CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, "cuDNN: an attribute that the emulator lacks");
    *static_cast<std::int64_t*>(values) = workspace_of(configuration_of(each).engine);
  }
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendExecute(cudnnHandle_t handle, cudnnBackendDescriptor_t plan, cudnnBackendDescriptor_t pack) {
  require(ours(plan).is_final && ours(pack).is_final, "cuDNN: a plan runs before it is finalized");
  const Engine engine = configuration_of(ours(plan)).engine;
  if (engine == Engine::fails_to_run || setting("RINGFUSE_EMULATOR_FAULT") == "plans")
    return CUDNN_STATUS_EXECUTION_FAILED;
  const Operation operation = operation_of(ours(plan));
  const bool is_fp32 = operation.problem.shapes[input].type == CUDA_R_32F;
  const bool tf32 = is_fp32 && engine != Engine::plain;
  const Call call("cudnnConvolution", name_of(handle->stream), operation.cost(tf32));
  require(handle->gpu == current_gpu(), "cuDNN: the handle is of another device");
  require(engine != Engine::atomics, "cuDNN: an engine that is not deterministic");
  require(is_fp32 || engine != Engine::plain, "cuDNN: 16 bits are kept off the tensor cores");
  auto* workspace = std::bit_cast<void*>(ours(pack).one(CUDNN_ATTR_VARIANT_PACK_WORKSPACE));
  require(is_device_memory(workspace, workspace_of(engine)), "cuDNN: too little workspace");

  const std::vector<std::int64_t>& ids = ours(pack).all(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS);
  std::array<const void*, 3> data{};
  for (const Operand operand : {input, weight, output}) {
    const Descriptor& tensor = *operation.tensors[operand];
    const auto place = std::ranges::find(ids, tensor.one(CUDNN_ATTR_TENSOR_UNIQUE_ID)) - ids.begin();
    const std::int64_t address = ours(pack).all(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS).at(place);
    const Images& shape = operation.problem.shapes[operand];
    data[operand] = std::bit_cast<const void*>(address);
    require(is_device_memory(data[operand], shape.size() * size_of(shape.type)) &&
                address % tensor.one(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT) == 0,
            "cuDNN: a tensor is misaligned, not in device memory, or runs past its allocation");
  }
  compute(handle->stream, [=, problem = operation.problem, written = operation.written] {
    std::memset(workspace, 0xFF, workspace_needed);
    convolve(problem, data, written, tf32);
  });
  return CUDNN_STATUS_SUCCESS;
}

}  // extern "C"
