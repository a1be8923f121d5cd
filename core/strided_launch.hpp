#pragma once

#include <initializer_list>
#include <utility>

#include <ringfuse/core/kernels/general.hpp>
#include <ringfuse/core/strided.hpp>

// Launches the general kernels on strided tensors. The back ends get merged dimensions, and need no shapes.
namespace ringfuse {

/// A tensor that broadcasts to the result, or a constant.
struct MapInput {
  StridedTensor tensor;
  double constant = 0;

  // NOLINTBEGIN(google-explicit-constructor)
  MapInput(StridedTensor given) : tensor(std::move(given)) {}
  MapInput(Tensor given) : tensor(std::move(given)) {}
  MapInput(double given) : constant(given) {}
  // NOLINTEND(google-explicit-constructor)
};

void launch_map(const kernels::Formula& formula, std::initializer_list<MapInput> inputs, const StridedTensor& out);

/// `from` has the type of `to`, and broadcasts to its shape.
void launch_copy(const StridedTensor& from, const StridedTensor& to);

/// `out` has the shape of `in`, but size 1 in the dimensions to reduce, and so has `center`. `first_match` takes only
/// one such dimension.
void launch_reduce(kernels::Statistic statistic, const StridedTensor& in, const Tensor& out, const Tensor& center = {},
                   double divisor = 1);

}  // namespace ringfuse
