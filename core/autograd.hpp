#pragma once

#include <array>
#include <cstddef>
#include <functional>
#include <initializer_list>
#include <memory>

#include <ringfuse/core/tensor.hpp>

namespace ringfuse {

class Parameter;
struct GraphNode;

/// What an op's backward function works with. Inputs are numbered as they were given to `Variable::result`.
class Backward {
 public:
  virtual ~Backward() = default;

  /// The gradient of the op's result. Other ops may share it: never write to it.
  virtual const Tensor& upstream() const = 0;

  /// Internal. The same as a sum of two, if it has not been added up yet; else the second is no tensor. Adding them
  /// while reading spares two passes over memory where a residual connection joins.
  virtual std::array<Tensor, 2> upstream_terms() const = 0;

  virtual bool needs_gradient(std::size_t input) const = 0;

  /// A tensor to overwrite with the input's gradient. It has the input's shape, and its type or fp32. For a parameter's
  /// first contribution it is the parameter's own gradient, so nothing is copied.
  virtual Tensor gradient_for(std::size_t input) = 0;

  /// An fp32 tensor to add the input's gradient to. For a parameter it is always the parameter's own gradient.
  virtual Tensor gradient_to_add_to(std::size_t input) = 0;

  /// Internal. What other ops have given the input so far, if anything. The caller must add it to what it gives, which
  /// spares a pass over memory where a residual connection joins.
  virtual Tensor take_gradient_so_far(std::size_t input) = 0;

  /// Gives the input a gradient that exists already, in any floating type. Throws an Error if its size is another.
  virtual void pass_on(std::size_t input, const Tensor& gradient) = 0;
};

/// A tensor, and the record of the ops that led to it from parameters.
class Variable {
 public:
  /// No variable, as for an absent bias.
  Variable() = default;

  /// A constant.
  explicit Variable(Tensor value);

  /// The result of an op. `backward` is kept only if an input needs a gradient and gradients are on. It should hold
  /// tensors, not variables, and only those that it reads.
  static Variable result(Tensor value, std::initializer_list<Variable> inputs, std::function<void(Backward&)> backward);

  /// Whether `result` would keep the backward function of an op on this variable.
  bool tracks_gradient() const;

  explicit operator bool() const { return static_cast<bool>(value_); }
  const Tensor& value() const { return value_; }
  const Shape& shape() const { return value_.shape(); }
  DType type() const { return value_.type(); }

  /// Differentiable conversion. A parameter's gradient stays in fp32 all the way.
  Variable to(DType type) const;

  /// Adds the gradient of sum(value * seed) to every parameter that this variable depends on, and frees the graph. Each
  /// parameter's hook runs as soon as its last contribution has been queued.
  void backward(const Tensor& seed) const;

  /// For a scalar, with a seed of 1.
  void backward() const;

 private:
  friend class Parameter;
  static Variable leaf(Parameter& parameter);

  Tensor value_;
  std::shared_ptr<GraphNode> node_;
};

/// While one exists, this thread's ops record no graph.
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
