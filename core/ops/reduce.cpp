#include <algorithm>

#include <fmt/format.h>

#include <ringfuse/core/autocast.hpp>
#include <ringfuse/core/device.hpp>
#include <ringfuse/core/error.hpp>
#include <ringfuse/core/kernels/kernel.hpp>
#include <ringfuse/core/ops/formula_op.hpp>
#include <ringfuse/core/ops/reduce.hpp>
#include <ringfuse/core/reduction_hook.hpp>

namespace ringfuse::ops {
namespace {

using kernels::Statistic;

/// The shapes of a reduction.
struct ReducedShape {
  Shape kept;              ///< With size 1 in the reduced dimensions.
  Shape result;            ///< As `keepdim` asks.
  std::int64_t count = 1;  ///< Of the values behind each result.

  ReducedShape(std::string_view op, const Shape& shape, const Dims& dims, bool keepdim) : kept(shape) {
    std::vector<bool> is_reduced(std::max<std::size_t>(shape.size(), 1), dims.values.empty());
    for (const std::int64_t given : dims.values) {
      const std::int64_t dim = checked_dim(op, shape, given, shape.empty() ? 1 : 0);
      if (is_reduced[dim])
        throw Error(fmt::format("{}: {} names a dimension of {} twice", op, to_string(dims.values), to_string(shape)));
      is_reduced[dim] = true;
    }
    for (std::size_t dim = 0; dim < shape.size(); ++dim) {
      if (is_reduced[dim]) count *= std::exchange(kept[dim], 1);
      if (keepdim || !is_reduced[dim]) result.push_back(kept[dim]);
    }
  }

  Tensor reduce(Statistic statistic, const StridedTensor& in, DType type = DType::fp32, const Tensor& center = {},
                double divisor = 1) const {
    Tensor out = Tensor::empty(in.device(), kept, type);
    launch_reduce(statistic, in, out, center, divisor);
    return out;
  }

  Variable show_hook(const Variable& reduced, ReductionHook::Kind kind = ReductionHook::Kind::other) const {
    return ReductionHook::apply({kind, count}, reduced);
  }

  void check_not_empty(std::string_view op, const Shape& shape) const {
    if (count == 0)
      throw Error(fmt::format("{}: a reduced dimension of {} is empty, so there is no result", op, to_string(shape)));
  }
};

Variable divided_sum(const Variable& x, const ReducedShape& shape, DType type, double divisor) {
  const Tensor sums = shape.reduce(Statistic::sum, x.strided(), type, {}, divisor);
  return Variable::result(sums.reshape(shape.result), {x}, [kept = shape.kept, divisor](Backward& pass) {
    launch_map({kernels::Function::multiply}, {pass.upstream().reshape(kept), 1 / divisor}, pass.gradient_for(0));
  });
}

/// Two passes, since a difference of mean squares loses its digits where the mean is large.
Variable variance_of(const Variable& x, const ReducedShape& shape, std::int64_t correction) {
  const StridedTensor in = x.strided();
  const auto count = static_cast<double>(shape.count);
  const double divisor = std::max(count - static_cast<double>(correction), 0.0);
  const Tensor means = shape.reduce(Statistic::sum, in, DType::fp32, {}, count);
  const Tensor variances = shape.reduce(Statistic::squared_deviations, in, DType::fp32, means, divisor);
  return shape.show_hook(Variable::result(variances.reshape(shape.result), {x}, [=](Backward& pass) {
    launch_map({kernels::Function::var_gradient, {2 / divisor}}, {in, means, pass.upstream().reshape(means.shape())},
               pass.gradient_for(0));
  }));
}

Variable extreme_of(std::string_view op, Statistic statistic, const Variable& x, const Dims& dims, bool keepdim) {
  const StridedTensor in = x.strided();
  const ReducedShape shape(op, x.shape(), dims, keepdim);
  shape.check_not_empty(op, x.shape());
  const Tensor extremes = shape.reduce(statistic, in, x.type());
  return shape.show_hook(Variable::result(extremes.reshape(shape.result), {x}, [=](Backward& pass) {
    const Tensor shares = shape.reduce(Statistic::ties, in, DType::fp32, extremes);
    launch_map({kernels::Function::divide}, {pass.upstream().reshape(shape.kept), shares}, shares);
    launch_map({kernels::Function::amax_gradient}, {in, extremes, shares}, pass.gradient_for(0));
  }));
}

Variable index_of_extreme(std::string_view op, Statistic statistic, const Variable& x, std::optional<std::int64_t> dim,
                          bool keepdim) {
  ReducedShape shape(op, x.shape(), dim ? Dims(*dim) : Dims(), keepdim);
  shape.check_not_empty(op, x.shape());
  if (shape.count > INT32_MAX)
    throw Error(
        fmt::format("{}: an index into {} may not fit in int32. Name a shorter dimension", op, to_string(x.shape())));
  const StridedTensor in = dim ? x.strided() : x.strided().reshape({x.size()});
  if (!dim) shape.kept = {1};
  const Tensor indices = shape.reduce(Statistic::first_match, in, DType::int32, shape.reduce(statistic, in, x.type()));
  return shape.show_hook(Variable::result(indices.reshape(shape.result), {x}, nullptr));
}

Variable softmax_along(std::string_view op, const Variable& x, std::int64_t dim, bool is_log) {
  const std::int64_t last = std::ssize(x.shape()) - 1;
  if (checked_dim(op, x.shape(), dim) != last)
    return transpose(softmax_along(op, transpose(x, dim, last), last, is_log), dim, last);

  const Tensor in = x.strided().dense(floating_type(x.type()));
  const Tensor out = Tensor::empty(x.device(), x.shape(), is_log ? DType::fp32 : in.type());
  const std::int64_t columns = x.shape().back();
  const kernels::Softmax forward{in.operand(), out.operand(), columns > 0 ? x.size() / columns : 0, columns, is_log};
  out.stream().launch(forward);
  const Variable result = Variable::result(out, {x}, [=](Backward& pass) {
    kernels::SoftmaxGradient gradient{forward, pass.upstream().operand(), pass.gradient_for(0).operand()};
    gradient.forward.in = {};
    out.stream().launch(gradient);
  });
  return ReductionHook::apply({.count = columns}, result);
}

}  // namespace

Variable sum(const Variable& x, const Dims& dims, bool keepdim) {
  const ReducedShape shape("sum", x.shape(), dims, keepdim);
  const DType type = is_integer(x.type()) ? DType::int32 : DType::fp32;
  return shape.show_hook(divided_sum(x, shape, type, 1), ReductionHook::Kind::sum);
}

Variable mean(const Variable& x, const Dims& dims, bool keepdim) {
  const ReducedShape shape("mean", x.shape(), dims, keepdim);
  const double divisor = std::max(static_cast<double>(shape.count), 1.0);
  return shape.show_hook(divided_sum(x, shape, DType::fp32, divisor), ReductionHook::Kind::mean);
}

Variable var(const Variable& x, const Dims& dims, bool keepdim, std::int64_t correction) {
  return variance_of(x, {"var", x.shape(), dims, keepdim}, correction);
}

/// As in PyTorch, the gradient is 0 where all values are equal, though the slope of the root is infinite there.
Variable std(const Variable& x, const Dims& dims, bool keepdim, std::int64_t correction) {
  const Variable variance = variance_of(x, {"std", x.shape(), dims, keepdim}, correction);
  return sqrt(masked_fill(variance, eq(variance, 0), 0));
}

Variable logsumexp(const Variable& x, const Dims& dims, bool keepdim) {
  const StridedTensor in = x.strided();
  const ReducedShape shape("logsumexp", x.shape(), dims, keepdim);
  const Tensor shifts = shape.reduce(Statistic::max, in);
  launch_map({kernels::Function::nan_to_num}, {shifts}, shifts);  // A row of infinities is not shifted.
  const Tensor result = shape.reduce(Statistic::exponentials, in, DType::fp32, shifts);
  launch_map({kernels::Function::log}, {result}, result);
  StridedTensor(result).add(shifts);
  return shape.show_hook(Variable::result(result.reshape(shape.result), {x}, [=](Backward& pass) {
    launch_map({kernels::Function::logsumexp_gradient}, {in, result, pass.upstream().reshape(result.shape())},
               pass.gradient_for(0));
  }));
}

Variable amax(const Variable& x, const Dims& dims, bool keepdim) {
  return extreme_of("amax", Statistic::max, x, dims, keepdim);
}
Variable amin(const Variable& x, const Dims& dims, bool keepdim) {
  return extreme_of("amin", Statistic::min, x, dims, keepdim);
}

Variable argmax(const Variable& x, std::optional<std::int64_t> dim, bool keepdim) {
  return index_of_extreme("argmax", Statistic::max, x, dim, keepdim);
}

Variable argmin(const Variable& x, std::optional<std::int64_t> dim, bool keepdim) {
  return index_of_extreme("argmin", Statistic::min, x, dim, keepdim);
}

Variable softmax(const Variable& x, std::int64_t dim) { return softmax_along("softmax", x, dim, false); }
Variable log_softmax(const Variable& x, std::int64_t dim) { return softmax_along("log_softmax", x, dim, true); }

}  // namespace ringfuse::ops
