#include <algorithm>
#include <array>
#include <utility>
#include <vector>

#include <fmt/format.h>

#include <ringfuse/core/autograd.hpp>
#include <ringfuse/core/device.hpp>
#include <ringfuse/core/error.hpp>
#include <ringfuse/core/graph_node.hpp>
#include <ringfuse/core/kernels/kernel.hpp>
#include <ringfuse/core/parameter.hpp>
#include <ringfuse/core/recomputation.hpp>
#include <ringfuse/core/strided.hpp>

namespace ringfuse {

struct Variable::View {
  StridedTensor tensor;
  Tensor half_base;  ///< For a view of a parameter, that parameter's 16-bit copy.
  Tensor dense;      ///< Made on demand.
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

/// Whether the slices hold each element of the node exactly once, as those of `split` do.
bool slices_tile(const GraphNode& node) {
  if (node.elements_in_slices != element_count(node.shape)) return false;
  const std::int64_t dim = node.slices.front().first.dim;
  std::vector<bool> is_taken(node.shape[dim]);
  for (const auto& [slice, gradient] : node.slices) {
    if (slice.dim != dim) return false;
    for (std::int64_t i = 0; i < slice.count; ++i) {
      if (is_taken[slice.start + i * slice.step]) return false;
      is_taken[slice.start + i * slice.step] = true;
    }
  }
  return true;
}

void join_slices(GraphNode& node) {
  if (node.slices.empty()) return;
  const StridedTensor whole = Tensor::empty(node.slices.front().second.device(), node.shape, node.type);
  const bool tile = slices_tile(node);
  if (!tile) whole.base.zero();
  for (const auto& [slice, gradient] : std::exchange(node.slices, {})) {
    if (tile) {
      whole.slice(slice).copy_from(gradient);
    } else {
      whole.slice(slice).add(gradient);
    }
  }
  node.elements_in_slices = 0;
  contribute(node, whole.base);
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

  void pass_on_slice(std::size_t input, const Slice& slice, const Tensor& gradient) override {
    GraphNode& target = node_of(input);
    if (target.parameter != nullptr && target.parameter->has_gradient())
      return StridedTensor(target.parameter->gradient()).slice(slice).add(gradient);
    target.slices.emplace_back(slice, gradient);
    target.elements_in_slices += gradient.size();
    // Overlapping slices, such as sliding windows, would else hold many times the input's memory.
    if (target.elements_in_slices >= element_count(target.shape)) join_slices(target);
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

Variable Variable::viewing(StridedTensor view, Tensor half_base) {
  if (!half_base && view.is_tensor()) return Variable(view.dense());
  Variable variable(view.base);
  variable.view_ = std::make_shared<View>(View{std::move(view), std::move(half_base), {}});
  return variable;
}

Variable Variable::record(Variable result, std::span<const Variable> inputs, std::function<void(Backward&)> backward) {
  if (!backward || !is_floating(result.type()) || std::ranges::none_of(inputs, &Variable::tracks_gradient))
    return result;
  result.node_ = std::make_shared<GraphNode>();
  result.node_->shape = result.shape();
  result.node_->type = result.type();
  result.node_->backward = std::move(backward);
  for (const Variable& input : inputs) result.node_->inputs.push_back(input.tracks_gradient() ? input.node_ : nullptr);
  Recomputation::note(result.node_);
  return result;
}

Variable Variable::result(Tensor value, std::initializer_list<Variable> inputs,
                          std::function<void(Backward&)> backward) {
  return record(Variable(std::move(value)), {inputs.begin(), inputs.size()}, std::move(backward));
}

Variable Variable::result(Tensor value, std::span<const Variable> inputs, std::function<void(Backward&)> backward) {
  return record(Variable(std::move(value)), inputs, std::move(backward));
}

Variable Variable::view_of(const Variable& input, StridedTensor view, std::function<void(Backward&)> backward) {
  Tensor half_base = input.view_ ? input.view_->half_base : Tensor();
  if (input.is_parameter()) half_base = input.node_->parameter->half_value();
  Variable variable = record(viewing(std::move(view), std::move(half_base)), {&input, 1}, std::move(backward));
  if (variable.node_) variable.node_->type = input.node_->type;  // A parameter's gradient stays in fp32.
  return variable;
}

const Tensor& Variable::value_of_view() const {
  if (!view_->dense) view_->dense = view_->tensor.dense();
  return view_->dense;
}

const Tensor& Variable::value_of_parameter() const { return node_->parameter->value(); }

const Shape& Variable::shape_of_view() const { return view_->tensor.shape; }

StridedTensor Variable::strided() const {
  device();  // Throws for an absent variable.
  return view_ ? view_->tensor : StridedTensor(value());
}

bool Variable::tracks_gradient() const {
  return recording && node_ && (node_->parameter == nullptr || !node_->parameter->is_frozen());
}

Variable Variable::to(DType type) const {
  if (!value_ || (type == value_.type() && !is_sharded_)) return *this;
  if (is_parameter() && is_floating(type)) {
    Variable same_leaf = *this;
    same_leaf.value_ = node_->parameter->value_as(type);
    same_leaf.is_sharded_ = false;
    return same_leaf;
  }
  const auto pass_on = [](Backward& pass) { pass.pass_on(0, pass.upstream()); };
  StridedTensor view = strided();
  if (view_ && view_->half_base && view_->half_base.type() == type) {
    view.base = view_->half_base;
    return view_of(*this, std::move(view), pass_on);
  }
  const StridedTensor converted = view.unexpanded().dense(type);
  return record(viewing(converted.expand(view.shape)), {this, 1}, pass_on);
}

bool Variable::is_parameter() const { return node_ && node_->parameter != nullptr; }

SavedTensor Variable::save() const {
  // Backward follows a recomputation at once, so letting go would only gather the weights a third time.
  if (!is_parameter() || !node_->parameter->is_sharded() || Recomputation::is_repeating()) return SavedTensor(value());
  return {*node_->parameter, type()};
}

Tensor SavedTensor::get() const { return parameter_ != nullptr ? parameter_->value_as(type_) : tensor_; }

void Variable::backward(const Tensor& seed) const {
  if (!node_) throw Error("backward needs a value that was computed from parameters, outside NoGrad");
  if (seed.size() != size()) {
    throw Error(fmt::format("backward got a seed of shape {} for a value of shape {}", to_string(seed.shape()),
                            to_string(shape())));
  }
  count_contributions(*node_);
  contribute(*node_, seed);

  std::vector<std::shared_ptr<GraphNode>> runnable;
  const auto complete = [&](std::shared_ptr<GraphNode> node) {
    join_slices(*node);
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
