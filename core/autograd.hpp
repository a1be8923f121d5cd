#pragma once

#include <array>
#include <cstddef>
#include <functional>
#include <initializer_list>
#include <memory>
#include <span>
#include <utility>

#include <ringfuse/core/tensor.hpp>

namespace ringfuse {

class Parameter;
struct GraphNode;
struct Slice;
struct StridedTensor;

/// The context of an op's backward function, like `ctx` in a torch.autograd.Function. Inputs are numbered from 0, in
/// the order given to `Variable::result`.
class Backward {
 public:
  virtual ~Backward() = default;

  /// The gradient of the op's result. Other ops may share it: never write to it.
  virtual const Tensor& upstream() const = 0;

  /// Internal. `upstream` as two terms that have yet to be added; the second may be no tensor. An op that adds them as
  /// it reads saves two passes over memory where a residual connection joins.
  virtual std::array<Tensor, 2> upstream_terms() const = 0;

  virtual bool needs_gradient(std::size_t input) const = 0;

  /// A tensor to overwrite with the input's gradient. It has the input's shape, and its type or fp32. For a parameter's
  /// first contribution it is the parameter's own gradient, so nothing is copied.
  virtual Tensor gradient_for(std::size_t input) = 0;

  /// An fp32 tensor to add the input's gradient to. For a parameter it is always the parameter's own gradient.
  virtual Tensor gradient_to_add_to(std::size_t input) = 0;

  /// Internal. Removes and returns the gradient that other ops have given the input so far, if any. The caller must add
  /// it to its own, which saves a pass over memory where a residual connection joins.
  virtual Tensor take_gradient_so_far(std::size_t input) = 0;

  /// Gives the input an existing tensor as its gradient, in any floating type. Throws an Error if its shape does not
  /// fit.
  virtual void pass_on(std::size_t input, const Tensor& gradient) = 0;

  /// Internal. Like `pass_on`, for a slice of the input. The slices of one input are joined in one tensor.
  virtual void pass_on_slice(std::size_t input, const Slice& slice, const Tensor& gradient) = 0;
};

/// Internal. A value that a backward function reads. A sharded parameter's is not kept, but gathered again.
class SavedTensor {
 public:
  SavedTensor() = default;
  explicit SavedTensor(Tensor tensor) : tensor_(std::move(tensor)) {}
  SavedTensor(const Parameter& parameter, DType type) : parameter_(&parameter), type_(type) {}

  bool is_gathered_again() const { return parameter_ != nullptr; }
  Tensor get() const;

 private:
  Tensor tensor_;
  const Parameter* parameter_ = nullptr;
  DType type_ = DType::fp32;
};

/// A tensor that takes part in autograd: a value, and the graph of ops that computed it from parameters. The value
/// may be a view, which reads another tensor's memory with strides of its own.
class Variable {
 public:
  /// An absent variable, such as a missing bias; converts to false.
  Variable() = default;

  /// A constant, which needs no gradient.
  explicit Variable(Tensor value);

  /// The result of an op. `backward` is kept only if an input needs a gradient and gradients are on. It should hold
  /// tensors, not variables, and only those that it reads. Without one, the result is a constant.
  static Variable result(Tensor value, std::initializer_list<Variable> inputs, std::function<void(Backward&)> backward);
  static Variable result(Tensor value, std::span<const Variable> inputs, std::function<void(Backward&)> backward);

  /// Internal. The result of an op that only views `input`. `view` must derive from `input.strided()`.
  static Variable view_of(const Variable& input, StridedTensor view, std::function<void(Backward&)> backward);

  /// Whether ops on this variable record a graph: it requires a gradient, and no NoGrad is active.
  bool tracks_gradient() const;

  explicit operator bool() const { return static_cast<bool>(value_); }

  /// The value as a dense tensor. A view that is not dense is copied on the first call; nothing else here copies.
  const Tensor& value() const { return view_ ? value_of_view() : is_sharded_ ? value_of_parameter() : value_; }
  const Shape& shape() const { return view_ ? shape_of_view() : value_.shape(); }
  std::int64_t size() const { return view_ ? element_count(shape()) : value_.size(); }
  DType type() const { return value_.type(); }
  Device& device() const { return value_.device(); }

  /// Internal. The value where it lies.
  StridedTensor strided() const;

  /// Internal. Whether it is a whole parameter, in any type.
  bool is_parameter() const;

  /// Internal. The value, for a backward function.
  SavedTensor save() const;

  /// Differentiable conversion. A parameter's gradient stays in fp32 all the way. Conversion to int32 or uint8 rounds
  /// toward zero, stops at the type's limits, turns NaN into 0, and gives a constant.
  Variable to(DType type) const;

  /// Adds the gradient of sum(value * seed) to every parameter that this variable depends on, and frees the graph. Each
  /// parameter's hook runs as soon as its last contribution has been queued.
  void backward(const Tensor& seed) const;

  /// Backward from a scalar, with a seed of 1.
  void backward() const;

 private:
  friend class Parameter;
  struct View;

  static Variable leaf(Parameter& parameter);

  /// Every op makes its result here.
  static Variable record(Variable result, std::span<const Variable> inputs, std::function<void(Backward&)> backward);

  static Variable viewing(StridedTensor view, Tensor half_base = {});
  const Tensor& value_of_view() const;
  const Tensor& value_of_parameter() const;
  const Shape& shape_of_view() const;

  Tensor value_;  ///< For a view, the tensor that it reads.
  std::shared_ptr<GraphNode> node_;
  std::shared_ptr<View> view_;
  bool is_sharded_ = false;  ///< It is a sharded parameter, and `value_` has no memory.
};

/// As torch.no_grad: while one exists, this thread's ops record no graph.
class NoGrad {
 public:
  NoGrad();
  ~NoGrad();
  NoGrad(const NoGrad&) = delete;
  NoGrad& operator=(const NoGrad&) = delete;

 private:
  bool was_recording_;
};

}  // namespace ringfuse
