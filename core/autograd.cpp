#include <algorithm>
#include <array>
#include <utility>
#include <vector>

#include <fmt/format.h>

#include <ringfuse/core/autograd.hpp>
#include <ringfuse/core/device.hpp>
#include <ringfuse/core/error.hpp>
#include <ringfuse/core/kernels/kernel.hpp>
#include <ringfuse/core/parameter.hpp>

namespace ringfuse {

struct GraphNode {
  Shape shape;
  DType type = DType::fp32;
  Parameter* parameter = nullptr;                  ///< Set for a leaf, which has no backward function.
  std::vector<std::shared_ptr<GraphNode>> inputs;  ///< Null for an input that needs no gradient.
  std::function<void(Backward&)> backward;

  // Used during a backward pass.
  std::int64_t awaited_contributions = 0;
  Tensor gradient;
  Tensor addend;  ///< The latest of several contributions. It is added late, since an op may add it as it reads.

  /// Unlinks in a loop: recursion would overflow the stack on a long unrolled sequence.
  ~GraphNode() {
    std::vector<std::shared_ptr<GraphNode>> orphans = std::move(inputs);
    while (!orphans.empty()) {
      const std::shared_ptr<GraphNode> node = std::move(orphans.back());
      orphans.pop_back();
      if (node.use_count() != 1) continue;
      for (auto& input : node->inputs) orphans.push_back(std::move(input));
      node->inputs.clear();
    }
  }
};

namespace {

thread_local bool recording = true;

void add(const Tensor& first, const Tensor& second, const Tensor& sum) {
  sum.stream().launch(
      kernels::Binary<kernels::AddScaled>{first.operand(), second.operand(), sum.operand(), sum.size()});
}

const Tensor& summed_gradient(GraphNode& node) {
  if (!node.addend) return node.gradient;
  // Not in place, since a tensor given to `pass_on` may be another node's gradient too.
  Tensor sum = Tensor::empty(node.addend.device(), node.shape, node.type);
  add(node.gradient, std::exchange(node.addend, {}), sum);
  return node.gradient = std::move(sum);
}

void contribute(GraphNode& node, const Tensor& gradient) {
  if (node.parameter != nullptr) {
    if (node.parameter->has_gradient()) {
      add(node.parameter->gradient(), gradient, node.parameter->gradient());
    } else {
      node.parameter->overwrite_gradient().copy_from(gradient);
    }
  } else if (node.gradient) {
    summed_gradient(node);
    node.addend = gradient;
  } else {
    node.gradient = gradient.to(node.type).reshape(node.shape);
  }
}

class NodeBackward final : public Backward {
 public:
  explicit NodeBackward(GraphNode& node) : node_(node) {}

  void run() {
    node_.backward(*this);
    for (const auto& [input, gradient] : to_add_) contribute(*input, gradient);
  }

  const Tensor& upstream() const override { return summed_gradient(node_); }
  std::array<Tensor, 2> upstream_terms() const override { return {node_.gradient, node_.addend}; }
  bool needs_gradient(std::size_t input) const override { return input_at(input) != nullptr; }

  Tensor gradient_for(std::size_t input) override {
    GraphNode& target = node_of(input);
    if (target.parameter != nullptr && !target.parameter->has_gradient()) return target.parameter->overwrite_gradient();
    return to_add_.emplace_back(&target, Tensor::empty(node_.gradient.device(), target.shape, target.type)).second;
  }

  Tensor gradient_to_add_to(std::size_t input) override {
    GraphNode& target = node_of(input);
    Parameter* parameter = target.parameter;
    if (parameter == nullptr)
      return to_add_.emplace_back(&target, Tensor::zeros(node_.gradient.device(), target.shape)).second;
    if (!parameter->has_gradient()) parameter->overwrite_gradient().zero();
    return parameter->gradient();
  }

  Tensor take_gradient_so_far(std::size_t input) override {
    GraphNode& target = node_of(input);
    summed_gradient(target);
    return std::exchange(target.gradient, {});
  }

  void pass_on(std::size_t input, const Tensor& gradient) override {
    if (!needs_gradient(input)) return;
    GraphNode& target = node_of(input);
    // An op that only reshapes passes its gradient on as it is. Permuted dimensions mean a missing transposition.
    const bool fits = gradient && gradient.size() == element_count(target.shape) && is_floating(gradient.type()) &&
                      (gradient.shape() == target.shape || gradient.shape() == node_.shape ||
                       !std::ranges::is_permutation(gradient.shape(), target.shape));
    if (!fits) {
      throw Error(fmt::format(
          "a backward function passes on {} as the gradient of input {}, which is {}. Give it the "
          "input's shape, in a floating type",
          gradient ? fmt::format("{} {}", name_of(gradient.type()), to_string(gradient.shape())) : "no tensor", input,
          to_string(target.shape)));
    }
    to_add_.emplace_back(&target, gradient);
  }

 private:
  const std::shared_ptr<GraphNode>& input_at(std::size_t input) const {
    if (input < node_.inputs.size()) return node_.inputs[input];
    throw Error(fmt::format("a backward function names input {}, but its op has {}. Count them from 0", input,
                            node_.inputs.size()));
  }

  GraphNode& node_of(std::size_t input) const {
    if (needs_gradient(input)) return *input_at(input);
    throw Error(fmt::format("input {} of an op needs no gradient. Check needs_gradient first", input));
  }

  GraphNode& node_;
  std::vector<std::pair<GraphNode*, Tensor>> to_add_;
};

/// Sets each node's count of the edges that reach it from the root, so that a tied weight waits for all of its uses.
void count_contributions(GraphNode& root) {
  std::vector<GraphNode*> reached{&root};
  bool is_intact = true;
  for (std::size_t next = 0; next < reached.size(); ++next) {
    is_intact = is_intact && (reached[next]->parameter != nullptr || reached[next]->backward);
    for (const auto& input : reached[next]->inputs) {
      if (input && input->awaited_contributions++ == 0) reached.push_back(input.get());
    }
  }
  if (is_intact) return;
  for (GraphNode* node : reached) node->awaited_contributions = 0;
  throw Error("backward has run through this graph already and freed it; run the forward pass again");
}

}  // namespace

Variable::Variable(Tensor value) : value_(std::move(value)) {}

Variable Variable::leaf(Parameter& parameter) {
  Variable variable(parameter.value());
  variable.node_ = std::make_shared<GraphNode>();
  variable.node_->shape = variable.shape();
  variable.node_->parameter = &parameter;
  return variable;
}

Variable Variable::result(Tensor value, std::initializer_list<Variable> inputs,
                          std::function<void(Backward&)> backward) {
  Variable variable(std::move(value));
  if (std::ranges::none_of(inputs, &Variable::tracks_gradient)) return variable;
  variable.node_ = std::make_shared<GraphNode>();
  variable.node_->shape = variable.shape();
  variable.node_->type = variable.type();
  variable.node_->backward = std::move(backward);
  for (const Variable& input : inputs)
    variable.node_->inputs.push_back(input.tracks_gradient() ? input.node_ : nullptr);
  return variable;
}

bool Variable::tracks_gradient() const {
  return recording && node_ && (node_->parameter == nullptr || !node_->parameter->is_frozen());
}

Variable Variable::to(DType type) const {
  if (!value_ || type == value_.type()) return *this;
  if (node_ && node_->parameter != nullptr) {
    Variable same_leaf = *this;
    same_leaf.value_ = node_->parameter->value_as(type);
    return same_leaf;
  }
  return result(value_.to(type), {*this}, [](Backward& pass) { pass.pass_on(0, pass.upstream()); });
}

void Variable::backward(const Tensor& seed) const {
  if (!node_) throw Error("backward needs a value that was computed from parameters, outside NoGrad");
  if (seed.size() != value_.size()) {
    throw Error(fmt::format("backward got a seed of shape {} for a value of shape {}", to_string(seed.shape()),
                            to_string(shape())));
  }
  count_contributions(*node_);
  contribute(*node_, seed);

  std::vector<std::shared_ptr<GraphNode>> runnable;
  const auto complete = [&](std::shared_ptr<GraphNode> node) {
    if (node->parameter != nullptr) {
      node->parameter->announce_gradient();
    } else {
      runnable.push_back(std::move(node));
    }
  };
  complete(node_);
  while (!runnable.empty()) {
    const std::shared_ptr<GraphNode> node = std::move(runnable.back());
    runnable.pop_back();
    if (node->gradient) NodeBackward(*node).run();
    node->gradient = node->addend = {};
    node->backward = nullptr;
    for (auto& input : std::exchange(node->inputs, {})) {
      if (input && --input->awaited_contributions == 0) complete(std::move(input));
    }
  }
}

void Variable::backward() const { backward(Tensor::from_floats(value_.device(), {}, std::array{1.0F})); }

NoGrad::NoGrad() : was_recording_(std::exchange(recording, false)) {}
NoGrad::~NoGrad() { recording = was_recording_; }

}  // namespace ringfuse
