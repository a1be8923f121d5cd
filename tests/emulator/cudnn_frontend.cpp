#include <algorithm>
#include <cmath>
#include <cstring>
#include <sstream>
#include <vector>

#include <ringfuse/core/cuda/cudnn_graphs.hpp>
#include <ringfuse/core/error.hpp>

#include "emulator/machine.hpp"

// Stands in for core/cuda/cudnn_frontend.cpp: attention as plain loops over the strides that the graph gives. As in
// cuDNN's kernels, the weights and their gradient are rounded to 16 bits, and the gradient reads the output.

namespace ringfuse::cuda {
namespace {

using emulator::require;
using Role = AttentionGraph::Tensor;
using Floats = std::vector<float>;

constexpr std::int64_t workspace_bytes = 2000;

Role laid_out_as(Role role) {
  if (role == Role::out_gradient) return Role::out;
  return role > Role::out_gradient ? static_cast<Role>(role - Role::q_gradient) : role;
}

class Problem {
 public:
  Problem(const AttentionGraph& graph, std::span<void* const> tensors)
      : graph_(graph), tensors_(tensors.begin(), tensors.end()) {
    require(!graph.is_gradient || graph.dropout_rate == 0,
            "cuDNN: the gradient of attention is wrong with a dropout mask");
  }

  bool has(Role role) const {
    return role == Role::kept ? graph_.dropout_rate > 0 : role < Role::kept || graph_.is_gradient;
  }
  const HeadLayout& layout(Role role) const { return graph_.layouts.at(laid_out_as(role)); }
  cudaDataType type(Role role) const {
    if (role == Role::log_sums) return CUDA_R_32F;
    return graph_.type == DType::fp16 ? CUDA_R_16F : CUDA_R_16BF;
  }

  /// Checks a tensor's memory, and returns the bytes of its values.
  std::int64_t check(Role role) const {
    const auto& [sizes, strides] = layout(role);
    const auto size = static_cast<std::int64_t>(emulator::size_of(type(role)));
    std::int64_t last = 0;
    for (std::size_t axis = 0; axis < sizes.size(); ++axis) last += (sizes[axis] - 1) * strides[axis];
    require(emulator::is_device_memory(tensors_[role], (last + 1) * size) && strides[3] == 1 &&
                reinterpret_cast<std::uintptr_t>(tensors_[role]) % 16 == 0 &&
                (role == Role::log_sums || (strides[0] | strides[1] | strides[2]) % 8 == 0),
            "cuDNN: a tensor of attention is misaligned, not in device memory, or runs past its allocation");
    return sizes[0] * sizes[1] * sizes[2] * sizes[3] * size;
  }

  void solve() const {
    const std::int64_t group_size = layout(Role::q).sizes[1] / layout(Role::k).sizes[1];
    for (std::int64_t sample = 0; sample < layout(Role::q).sizes[0]; ++sample) {
      for (std::int64_t key_head = 0; key_head < layout(Role::k).sizes[1]; ++key_head) {
        Keys keys{load(Role::k, sample, key_head), load(Role::v, sample, key_head)};
        keys.grad_keys = keys.grad_values = Floats(keys.keys.size());
        for (std::int64_t head = key_head * group_size; head < (key_head + 1) * group_size; ++head) {
          graph_.is_gradient ? run_gradient(sample, head, keys) : run_forward(sample, head, keys);
        }
        if (!graph_.is_gradient) continue;
        store(Role::k_gradient, sample, key_head, keys.grad_keys);
        store(Role::v_gradient, sample, key_head, keys.grad_values);
      }
    }
  }

 private:
  struct Keys {
    Floats keys;
    Floats values;
    Floats grad_keys{};
    Floats grad_values{};
  };

  std::int64_t length() const { return layout(Role::q).sizes[2]; }
  std::int64_t size() const { return layout(Role::q).sizes[3]; }
  std::int64_t seen_by(std::int64_t query) const { return graph_.is_causal ? query + 1 : length(); }

  std::size_t place(Role role, std::int64_t sample, std::int64_t head, std::int64_t index) const {
    const auto& [sizes, strides] = layout(role);
    return sample * strides[0] + head * strides[1] + index / sizes[3] * strides[2] + index % sizes[3];
  }

  Floats load(Role role, std::int64_t sample, std::int64_t head) const {
    Floats matrix(length() * layout(role).sizes[3], 1);
    for (std::int64_t i = 0; has(role) && i < std::ssize(matrix); ++i)
      matrix[i] = emulator::read(tensors_[role], type(role), place(role, sample, head, i));
    return matrix;
  }

  void store(Role role, std::int64_t sample, std::int64_t head, const Floats& matrix) const {
    for (std::int64_t i = 0; i < std::ssize(matrix); ++i)
      emulator::write(tensors_[role], type(role), place(role, sample, head, i), matrix[i]);
  }

  float rounded(float value) const {
    std::uint16_t stored = 0;
    emulator::write(&stored, type(Role::q), 0, value);
    return emulator::read(&stored, type(Role::q), 0);
  }

  float dot(const Floats& a, std::int64_t a_row, const Floats& b, std::int64_t b_row) const {
    float sum = 0;
    for (std::int64_t i = 0; i < size(); ++i) sum += a[a_row * size() + i] * b[b_row * size() + i];
    return sum;
  }

  void add_row(Floats& to, std::int64_t to_row, float factor, const Floats& from, std::int64_t from_row) const {
    for (std::int64_t i = 0; i < size(); ++i) to[to_row * size() + i] += factor * from[from_row * size() + i];
  }

  void run_forward(std::int64_t sample, std::int64_t head, const Keys& keys) const {
    const Floats queries = load(Role::q, sample, head);
    const Floats kept = load(Role::kept, sample, head);
    Floats out(queries.size());
    Floats log_sums(length());
    for (std::int64_t query = 0; query < length(); ++query) {
      Floats scores(seen_by(query));
      for (std::int64_t key = 0; key < seen_by(query); ++key)
        scores[key] = graph_.scale * dot(queries, query, keys.keys, key);
      const float largest = std::ranges::max(scores);
      float sum = 0;
      for (float& score : scores) sum += score = std::exp(score - largest);
      log_sums[query] = largest + std::log(sum);
      for (std::int64_t key = 0; key < seen_by(query); ++key) {
        const float weight = rounded(scores[key] * kept[query * length() + key] / (1 - graph_.dropout_rate));
        add_row(out, query, weight / sum, keys.values, key);
      }
    }
    store(Role::out, sample, head, out);
    store(Role::log_sums, sample, head, log_sums);
  }

  void run_gradient(std::int64_t sample, std::int64_t head, Keys& keys) const {
    const Floats queries = load(Role::q, sample, head);
    const Floats out = load(Role::out, sample, head);
    const Floats upstream = load(Role::out_gradient, sample, head);
    const Floats log_sums = load(Role::log_sums, sample, head);
    Floats grad_queries(queries.size());
    for (std::int64_t query = 0; query < length(); ++query) {
      const float mean = dot(upstream, query, out, query);
      for (std::int64_t key = 0; key < seen_by(query); ++key) {
        const float weight = std::exp(graph_.scale * dot(queries, query, keys.keys, key) - log_sums[query]);
        const float grad_score = rounded(weight * (dot(upstream, query, keys.values, key) - mean) * graph_.scale);
        add_row(keys.grad_values, key, rounded(weight), upstream, query);
        add_row(keys.grad_keys, key, grad_score, queries, query);
        add_row(grad_queries, query, grad_score, keys.keys, key);
      }
    }
    store(Role::q_gradient, sample, head, grad_queries);
  }

  AttentionGraph graph_;
  std::vector<void*> tensors_;
};

/// The first plan never builds.
class EmulatedPlans final : public Plans {
 public:
  EmulatedPlans(const AttentionGraph& graph, cudnnHandle_t handle) : graph_(graph), handle_(handle) {}

  std::int64_t count() const override { return 2; }

  std::int64_t build(std::int64_t plan) override {
    const emulator::Call call("cudnnPlan");
    if (plan == 0 || emulator::setting("RINGFUSE_EMULATOR_FAULT") == "plans") throw Error("emulated error");
    return workspace_bytes;
  }

  void run(std::span<void* const> tensors, void* workspace) override {
    cudaStream_t stream = nullptr;
    cudnnGetStream(handle_, &stream);
    const Problem problem(graph_, tensors);
    const std::scoped_lock lock(emulator::big_lock());
    require(emulator::is_device_memory(workspace, workspace_bytes), "cuDNN: too little workspace");
    emulator::Cost cost = cost_without_bytes();
    for (int role = 0; role < Role::count; ++role) {
      if (problem.has(static_cast<Role>(role))) cost.bytes += problem.check(static_cast<Role>(role));
    }
    emulator::trace("cudnnAttention", emulator::name_of(stream), cost);
    emulator::compute(stream, [=] {
      std::memset(workspace, 0xFF, workspace_bytes);
      problem.solve();
    });
  }

 private:
  /// tests/gpu/check_cudnn_graphs.cpp reads the text after the colon. Backward recomputes the scores, and writes and
  /// reads their gradient in its workspace.
  emulator::Cost cost_without_bytes() const {
    const auto [batch, heads, length, size] = graph_.layouts[Role::q].sizes;
    const std::int64_t scores = batch * heads * length * length / (graph_.is_causal ? 2 : 1);
    std::ostringstream what;
    what << "attention: " << name_of(graph_.type) << ' ' << graph_.is_gradient << ' ' << batch << ' ' << length << ' '
         << heads << ' ' << graph_.layouts[Role::k].sizes[1] << ' ' << size << ' ' << graph_.is_causal << ' '
         << graph_.dropout_rate;
    return {what.str(), graph_.is_gradient ? 4 * scores : 0, (graph_.is_gradient ? 10 : 4) * scores * size};
  }

  AttentionGraph graph_;
  cudnnHandle_t handle_;
};

}  // namespace

std::unique_ptr<Plans> plan_attention(const AttentionGraph& graph, const PlanTarget& target) {
  const auto [batch, heads, length, size] = graph.layouts[Role::q].sizes;
  require(graph.type != DType::fp32 && batch > 0 && length > 0 && heads % graph.layouts[Role::k].sizes[1] == 0,
          "cuDNN: attention in fp32, on nothing, or with key heads that do not divide the heads");
  if (size % 8 != 0 || size > 256) throw Error("the head size must be a multiple of 8, up to 256");
  if (graph.is_gradient && length == 1) throw Error("there is no gradient for a length of 1");
  return std::make_unique<EmulatedPlans>(graph, target.handle);
}

}  // namespace ringfuse::cuda
