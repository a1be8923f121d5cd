#include <unordered_map>

#include <cudnn_frontend.h>

#include <ringfuse/core/cuda/cudnn_graphs.hpp>
#include <ringfuse/core/error.hpp>

// The frontend's headers are slow to compile, so nothing but the graph of attention is here.

namespace ringfuse::cuda {
namespace {

namespace frontend = cudnn_frontend;
using frontend::DataType_t;
using frontend::graph::Tensor_attributes;
using Node = std::shared_ptr<Tensor_attributes>;
using Role = AttentionGraph::Tensor;

void check_result(frontend::error_t result) {
  if (result.is_good()) return;
  const std::string message = result.get_message();
  throw Error(message.substr(0, message.find('\n')));
}

/// cuDNN's own C++ exceptions can come through its C calls.
template <class Work>
auto translate_errors(const Work& work) {
  try {
    return work();
  } catch (const std::exception& error) {
    throw Error(error.what());
  }
}

class AttentionPlans final : public Plans {
 public:
  AttentionPlans(const AttentionGraph& attention, const PlanTarget& target)
      : attention_(attention), handle_(target.handle) {
    graph_.set_io_data_type(attention.type == DType::fp16 ? DataType_t::HALF : DataType_t::BFLOAT16)
        .set_intermediate_data_type(DataType_t::FLOAT)
        .set_compute_data_type(DataType_t::FLOAT);
    if (handle_ == nullptr) {
      const auto properties = std::make_shared<frontend::DeviceProperties>();
      check_result(properties->deserialize({target.properties.begin(), target.properties.end()}));
      graph_.set_device_properties(properties).set_sm_version(target.capability);
    }
    if (attention.is_gradient) {
      add_gradient();
    } else {
      add_forward();
    }
    check_result(graph_.validate());
    check_result(graph_.build_operation_graph(handle_));
    check_result(graph_.create_execution_plans({frontend::HeurMode_t::A, frontend::HeurMode_t::FALLBACK}));
    graph_.deselect_numeric_notes({frontend::NumericalNote_t::NONDETERMINISTIC});
    check_result(graph_.check_support());
  }

  std::int64_t count() const override { return graph_.get_execution_plan_count(); }

  std::int64_t build(std::int64_t plan) override {
    return translate_errors([&] {
      check_result(graph_.build_plan_at_index(plan));
      plan_ = plan;
      std::int64_t bytes = 0;
      check_result(graph_.get_workspace_size_plan_at_index(plan, bytes));
      return bytes;
    });
  }

  void run(std::span<void* const> tensors, void* workspace) override {
    for (auto& [id, address] : addresses_) address = tensors[id - first_id];
    translate_errors([&] { check_result(graph_.execute_plan_at_index(handle_, addresses_, workspace, plan_)); });
  }

 private:
  static constexpr std::int64_t first_id = 1;

  void describe(Tensor_attributes& tensor, Role role, Role laid_out_as) {
    const auto& [sizes, strides] = attention_.layouts.at(laid_out_as);
    tensor.set_uid(first_id + role).set_dim({sizes.begin(), sizes.end()}).set_stride({strides.begin(), strides.end()});
    if (role == Role::log_sums) tensor.set_data_type(DataType_t::FLOAT);
    addresses_[first_id + role] = nullptr;
  }

  Node input(Role role, Role laid_out_as) {
    Tensor_attributes tensor;
    describe(tensor, role, laid_out_as);
    return graph_.tensor(tensor);
  }
  Node input(Role role) { return input(role, role); }

  void output(const Node& tensor, Role role, Role laid_out_as) {
    describe(tensor->set_output(true), role, laid_out_as);
  }

  static Node scalar(float value) { return std::make_shared<Tensor_attributes>(value); }

  void add_forward() {
    frontend::graph::SDPA_attributes options;
    options.set_generate_stats(true).set_causal_mask(attention_.is_causal).set_attn_scale(attention_.scale);
    if (attention_.dropout_rate > 0) options.set_dropout(input(Role::kept), scalar(1 / (1 - attention_.dropout_rate)));
    const auto [out, log_sums] = graph_.sdpa(input(Role::q), input(Role::k), input(Role::v), options);
    output(out, Role::out, Role::out);
    output(log_sums, Role::log_sums, Role::log_sums);
  }

  void add_gradient() {
    frontend::graph::SDPA_backward_attributes options;
    options.set_deterministic_algorithm(true).set_causal_mask(attention_.is_causal).set_attn_scale(attention_.scale);
    const auto [grad_q, grad_k, grad_v] =
        graph_.sdpa_backward(input(Role::q), input(Role::k), input(Role::v), input(Role::out),
                             input(Role::out_gradient, Role::out), input(Role::log_sums), options);
    output(grad_q, Role::q_gradient, Role::q);
    output(grad_k, Role::k_gradient, Role::k);
    output(grad_v, Role::v_gradient, Role::v);
  }

  AttentionGraph attention_;
  cudnnHandle_t handle_;
  frontend::graph::Graph graph_;
  std::unordered_map<std::int64_t, void*> addresses_;
  std::int64_t plan_ = 0;
};

}  // namespace

std::unique_ptr<Plans> plan_attention(const AttentionGraph& graph, const PlanTarget& target) {
  return translate_errors([&] { return std::make_unique<AttentionPlans>(graph, target); });
}

}  // namespace ringfuse::cuda
