#pragma once

#include <functional>
#include <string>

#include <ringfuse/core/autograd.hpp>
#include <ringfuse/core/tensor.hpp>

namespace ringfuse {

class ParameterSource;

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
  std::int64_t size() const { return storage_.value.size(); }
  Device& device() const { return storage_.value.device(); }

  /// With --zero, copy the Tensor to keep it: the reference may be emptied once other parameters have been read.
  const Tensor& value() const;
  Tensor value_as(DType type) const;

  /// Sets the value and its 16-bit copy. All ranks must give the same.
  void assign(const Tensor& value) const;

  // The rest is internal.

  /// The bytes of the value and its 16-bit copy.
  std::int64_t bytes() const {
    return storage_.value.bytes() + (storage_.half_value ? storage_.half_value.bytes() : 0);
  }

  /// The 16-bit copy, or no tensor.
  Tensor half_value() const;

  /// The hook runs before `assign` writes.
  void before_assign(std::function<void()> hook) { before_assign_ = std::move(hook); }

  /// Moves the value into memory that the caller provides, as an optimizer does with its flat buffers.
  void relocate(Storage storage);

  /// Frees the value. From now on the source provides it and the gradient's memory, as those of its tensor `index`.
  void shard(ParameterSource& source, std::size_t index);
  bool is_sharded() const { return source_ != nullptr; }
  std::size_t index_in_source() const { return index_; }

  /// Makes it a constant, as `requires_grad_(False)` does. Unless `compute_type` is fp32, it keeps a copy in that type.
  void freeze(DType compute_type);
  bool is_frozen() const { return is_frozen_; }

  /// Whether `gradient` holds anything. Backward overwrites a cleared gradient, which saves zeroing it.
  bool has_gradient() const { return has_gradient_; }
  void clear_gradient() { has_gradient_ = false; }
  void free_gradient();

  /// During a backward pass: whether it has yet to contribute to the gradient.
  bool awaits_gradient() const;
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
  std::function<void()> before_assign_;
  ParameterSource* source_ = nullptr;
  std::size_t index_ = 0;
};

struct NamedParameter {
  std::string name;
  Parameter* parameter = nullptr;
};

}  // namespace ringfuse
