#pragma once

#include <functional>
#include <string>

#include <ringfuse/core/autograd.hpp>
#include <ringfuse/core/tensor.hpp>

namespace ringfuse {

/// A trainable tensor, as nn.Parameter is: the fp32 master value, its fp32 gradient and, in mixed precision, a 16-bit
/// copy for forward and backward. It must outlive the graphs that use it.
class Parameter {
 public:
  /// Internal.
  struct Storage {
    Tensor value;
    Tensor gradient;
    Tensor half_value;  ///< Optional.
  };

  explicit Parameter(const Tensor& value);
  Parameter(const Parameter&) = delete;
  Parameter& operator=(const Parameter&) = delete;

  /// The parameter as an input to ops.
  const Variable& variable() const { return leaf_; }

  const Shape& shape() const { return storage_.value.shape(); }
  const Tensor& value() const { return storage_.value; }
  Tensor value_as(DType type) const;

  // The rest is internal.

  /// The bytes of the value and its 16-bit copy.
  std::int64_t bytes() const {
    return storage_.value.bytes() + (storage_.half_value ? storage_.half_value.bytes() : 0);
  }

  /// The 16-bit copy, or no tensor.
  const Tensor& half_value() const { return storage_.half_value; }

  /// Sets the value and its 16-bit copy.
  void assign(const Tensor& value) const;

  /// Moves the value into memory that the caller provides, as an optimizer does with its flat buffers.
  void relocate(Storage storage);

  /// Makes it a constant, as `requires_grad_(False)` does. Unless `compute_type` is fp32, it keeps a copy in that type.
  void freeze(DType compute_type);
  bool is_frozen() const { return is_frozen_; }

  /// Whether `gradient` holds anything. Backward overwrites a cleared gradient, which saves zeroing it.
  bool has_gradient() const { return has_gradient_; }
  void clear_gradient() { has_gradient_ = false; }
  const Tensor& gradient() const { return storage_.gradient; }

  /// The gradient, which the caller must now write in full.
  const Tensor& overwrite_gradient();

  /// The hook runs once in each backward pass that reaches this parameter, after the last contribution is queued.
  void on_gradient_ready(std::function<void()> hook);
  void announce_gradient() const;

 private:
  Storage storage_;
  Variable leaf_;
  bool has_gradient_ = false;
  bool is_frozen_ = false;
  std::function<void()> hook_;
};

struct NamedParameter {
  std::string name;
  Parameter* parameter = nullptr;
};

}  // namespace ringfuse
