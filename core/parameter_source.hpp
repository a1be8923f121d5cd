#pragma once

#include <cstddef>

#include <ringfuse/core/tensor.hpp>

namespace ringfuse {

/// Provides the values of sharded parameters when ops read them. Each method does what Parameter's of that name does.
class ParameterSource {
 public:
  virtual ~ParameterSource() = default;

  virtual const Tensor& value(std::size_t index) = 0;
  virtual Tensor value_as(std::size_t index, DType type) = 0;
  virtual Tensor half_value(std::size_t index) = 0;
  virtual void assign(std::size_t index, const Tensor& value) = 0;

  /// The memory for a gradient that backward is about to write.
  virtual Tensor gradient(std::size_t index) = 0;
};

}  // namespace ringfuse
