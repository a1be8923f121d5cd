#include <algorithm>
#include <deque>
#include <optional>
#include <utility>
#include <vector>

#include <ringfuse/core/cuda/cudnn_graphs.hpp>
#include <ringfuse/core/error.hpp>

// A convolution is a graph of one operation, which cuDNN's own C calls describe well enough. So it needs no frontend.

namespace ringfuse::cuda {
namespace {

using kernels::Convolution;
using kernels::WindowAxis;
using Attribute = cudnnBackendAttributeName_t;
using Sizes = std::vector<std::int64_t>;

constexpr std::array<std::int64_t, 3> tensor_ids{1, 2, 3};

Sizes followed_by(Sizes sizes, const std::vector<WindowAxis>& axes, std::int64_t WindowAxis::*field) {
  for (const WindowAxis& axis : axes) sizes.push_back(axis.*field);
  return sizes;
}

class Descriptor {
 public:
  explicit Descriptor(cudnnBackendDescriptorType_t type) { check(cudnnBackendCreateDescriptor(type, owned_.out())); }

  cudnnBackendDescriptor_t get() const { return owned_.get(); }
  void finalize() const { check(cudnnBackendFinalize(get())); }

  template <class Value>
  void set(Attribute name, cudnnBackendAttributeType_t type, const Value& value) const {
    if constexpr (requires { value.size(); }) {
      check(cudnnBackendSetAttribute(get(), name, type, std::ssize(value), value.data()));
    } else {
      check(cudnnBackendSetAttribute(get(), name, type, 1, &value));
    }
  }

  void set(Attribute name, const Descriptor& other) const { set(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, other.get()); }

  /// Returns the number of values that the attribute has.
  template <class Value>
  std::int64_t read(Attribute name, cudnnBackendAttributeType_t type, std::span<Value> values) const {
    std::int64_t count = 0;
    check(cudnnBackendGetAttribute(get(), name, type, std::ssize(values), &count, values.data()));
    return count;
  }

 private:
  Owned<cudnnBackendDescriptor_t, cudnnBackendDestroyDescriptor> owned_;
};

struct PassAttributes {
  cudnnBackendDescriptorType_t operation;
  std::array<Attribute, 3> tensors;  ///< The input, the weight and the output, or their gradients.
  Attribute window;
  Attribute alpha;
  Attribute beta;
};

/// In the order of Convolution::Pass.
constexpr std::array<PassAttributes, 3> passes{
    {{CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR,
      {CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W,
       CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y},
      CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC,
      CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA,
      CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA},
     {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR,
      {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W,
       CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY},
      CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC,
      CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA,
      CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA},
     {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR,
      {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW,
       CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY},
      CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC,
      CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA,
      CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA}}};

/// Whether an engine is deterministic and accumulates plain products in fp32. For fp32, tensor cores mean TF32.
bool has_acceptable_numerics(const Descriptor& configuration, bool allows_tensor_cores) {
  const Descriptor engine(CUDNN_BACKEND_ENGINE_DESCRIPTOR);
  cudnnBackendDescriptor_t place = engine.get();
  configuration.read(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_TYPE_BACKEND_DESCRIPTOR, std::span(&place, 1));
  std::vector<cudnnBackendNumericalNote_t> notes(CUDNN_NUMERICAL_NOTE_TYPE_COUNT);
  notes.resize(std::min(std::ssize(notes),
                        engine.read(CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE, std::span(notes))));
  return std::ranges::all_of(notes, [&](cudnnBackendNumericalNote_t note) {
    return note == CUDNN_NUMERICAL_NOTE_TENSOR_CORE ? allows_tensor_cores
                                                    : note > CUDNN_NUMERICAL_NOTE_WINOGRAD_TILE_13x13;
  });
}

class ConvolutionPlans final : public Plans {
 public:
  ConvolutionPlans(const Convolution& conv, bool tf32, const PlanTarget& target) : handle_(target.handle) {
    const Descriptor& graph = describe(conv);
    const Descriptor* properties = handle_ == nullptr ? &describe(target) : nullptr;
    for (const cudnnBackendHeurMode_t mode : {CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_FALLBACK}) {
      for (const Descriptor* configuration : suggest(graph, mode, properties)) {
        if (has_acceptable_numerics(*configuration, tf32 || conv.input.type != DType::fp32))
          configurations_.push_back(configuration);
      }
    }
  }

  std::int64_t count() const override { return std::ssize(configurations_); }

  std::int64_t build(std::int64_t plan) override {
    const Descriptor& built = plan_.emplace(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
    // Before 9.8, a plan and a graph need the handle.
    if (handle_ != nullptr) built.set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, handle_);
    built.set(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, *configurations_.at(plan));
    built.finalize();
    std::int64_t bytes = 0;
    built.read(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64, std::span(&bytes, 1));
    return bytes;
  }

  void run(std::span<void* const> tensors, void* workspace) override {
    const Descriptor pack(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
    pack.set(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, tensors);
    pack.set(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, CUDNN_TYPE_INT64, tensor_ids);
    pack.set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, workspace);
    pack.finalize();
    check(cudnnBackendExecute(handle_, plan_.value().get(), pack.get()));
  }

 private:
  const Descriptor& make(cudnnBackendDescriptorType_t type) { return descriptors_.emplace_back(type); }

  /// cuDNN takes the sizes as batch, channels and the spatial axes, whatever the layout.
  const Descriptor& describe(std::int64_t id, DType type, const Sizes& sizes) {
    Sizes strides(sizes.size(), 1);
    std::int64_t step = sizes[1];
    for (std::size_t axis = sizes.size(); axis-- > 0;) {
      if (axis != 1) strides[axis] = std::exchange(step, step * sizes[axis]);
    }
    const Descriptor& tensor = make(CUDNN_BACKEND_TENSOR_DESCRIPTOR);
    tensor.set(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE,
               type == DType::fp32 ? CUDNN_DATA_FLOAT : (type == DType::fp16 ? CUDNN_DATA_HALF : CUDNN_DATA_BFLOAT16));
    tensor.set(CUDNN_ATTR_TENSOR_DIMENSIONS, CUDNN_TYPE_INT64, sizes);
    tensor.set(CUDNN_ATTR_TENSOR_STRIDES, CUDNN_TYPE_INT64, strides);
    tensor.set(CUDNN_ATTR_TENSOR_UNIQUE_ID, CUDNN_TYPE_INT64, id);
    tensor.set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, CUDNN_TYPE_INT64, std::int64_t{16});
    tensor.finalize();
    return tensor;
  }

  const Descriptor& describe(const std::vector<WindowAxis>& axes) {
    const Descriptor& sliding = make(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR);
    const auto set_each = [&](Attribute name, std::int64_t WindowAxis::*field) {
      sliding.set(name, CUDNN_TYPE_INT64, followed_by({}, axes, field));
    };
    sliding.set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT);
    sliding.set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE, CUDNN_CROSS_CORRELATION);
    sliding.set(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, CUDNN_TYPE_INT64, std::int64_t{std::ssize(axes)});
    set_each(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, &WindowAxis::padding);
    set_each(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, &WindowAxis::padding);
    set_each(CUDNN_ATTR_CONVOLUTION_DILATIONS, &WindowAxis::dilation);
    set_each(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, &WindowAxis::stride);
    sliding.finalize();
    return sliding;
  }

  const Descriptor& describe(const Convolution& conv) {
    const std::vector<WindowAxis> axes = conv.axes();
    const kernels::WindowGeometry& images = conv.images;
    const PassAttributes& pass = passes.at(static_cast<std::size_t>(conv.pass));
    // cuDNN infers the groups from the channels of the input and of the weight.
    const std::array sizes{followed_by({images.batch, images.channels}, axes, &WindowAxis::length),
                           followed_by({conv.filters, images.channels / conv.groups}, axes, &WindowAxis::size),
                           followed_by({images.batch, conv.filters}, axes, &WindowAxis::places)};
    const Descriptor& operation = make(pass.operation);
    for (std::size_t i = 0; i < sizes.size(); ++i)
      operation.set(pass.tensors[i], describe(tensor_ids[i], conv.input.type, sizes[i]));
    operation.set(pass.window, describe(axes));
    operation.set(pass.alpha, CUDNN_TYPE_FLOAT, 1.0F);
    operation.set(pass.beta, CUDNN_TYPE_FLOAT, 0.0F);
    operation.finalize();

    const Descriptor& graph = make(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR);
    graph.set(CUDNN_ATTR_OPERATIONGRAPH_OPS, operation);
    if (handle_ != nullptr) graph.set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, handle_);
    graph.finalize();
    return graph;
  }

#if CUDNN_VERSION >= 90800
  const Descriptor& describe(const PlanTarget& target) {
    const Descriptor& properties = make(CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR);
    properties.set(CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION, CUDNN_TYPE_CHAR, target.properties);
    properties.finalize();
    return properties;
  }

  static void set_target_device(const Descriptor& heuristic, const Descriptor& properties) {
    heuristic.set(CUDNN_ATTR_ENGINEHEUR_DEVICEPROP, properties);
  }
#else
  static const Descriptor& describe(const PlanTarget& /*target*/) { throw Error("plans without a GPU need cuDNN 9.8"); }
  static void set_target_device(const Descriptor& /*heuristic*/, const Descriptor& /*properties*/) {}
#endif

  std::vector<const Descriptor*> suggest(const Descriptor& graph, cudnnBackendHeurMode_t mode,
                                         const Descriptor* properties) {
    const Descriptor& heuristic = make(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
    heuristic.set(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph);
    heuristic.set(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, mode);
    if (properties != nullptr) set_target_device(heuristic, *properties);
    if (cudnnBackendFinalize(heuristic.get()) != CUDNN_STATUS_SUCCESS) return {};  // The other mode may have some.
    const auto read = [&](std::span<cudnnBackendDescriptor_t> places) {
      return heuristic.read(CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_TYPE_BACKEND_DESCRIPTOR, places);
    };
    std::vector<const Descriptor*> configurations;
    std::vector<cudnnBackendDescriptor_t> places;
    for (std::int64_t left = read({}); left > 0; --left)
      places.push_back(configurations.emplace_back(&make(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR))->get());
    configurations.resize(std::min(std::ssize(places), read(places)));
    return configurations;
  }

  cudnnHandle_t handle_;
  std::deque<Descriptor> descriptors_;
  std::vector<const Descriptor*> configurations_;
  std::optional<Descriptor> plan_;
};

}  // namespace

std::unique_ptr<Plans> plan_convolution(const Convolution& convolution, bool tf32, const PlanTarget& target) {
  return std::make_unique<ConvolutionPlans>(convolution, tf32, target);
}

}  // namespace ringfuse::cuda
