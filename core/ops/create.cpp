#include <cstdlib>
#include <utility>

#include <fmt/format.h>

#include <ringfuse/core/device.hpp>
#include <ringfuse/core/error.hpp>
#include <ringfuse/core/kernels/kernel.hpp>
#include <ringfuse/core/ops/create.hpp>
#include <ringfuse/core/ops/view.hpp>
#include <ringfuse/core/strided.hpp>

namespace ringfuse::ops {

/// One value, expanded.
Variable full(Device& device, const Shape& shape, double value, DType type) {
  element_count(shape);  // Throws for a negative size.
  const Tensor one = Tensor::empty(device, {}, type);
  StridedTensor(one).fill(value);
  return expand(Variable::result(one, {}, nullptr), shape);
}

Variable full_like(const Variable& x, double value) {
  const Tensor one = full(x.device(), {}, value, x.type()).value();
  return expand(Variable::result(one, {x}, nullptr), x.shape());
}

Variable zeros_like(const Variable& x) { return full_like(x, 0); }
Variable ones_like(const Variable& x) { return full_like(x, 1); }

Variable arange(Device& device, std::int64_t end) { return arange(device, 0, end); }

Variable arange(Device& device, std::int64_t start, std::int64_t end, std::int64_t step) {
  if (step == 0 || !std::in_range<std::int32_t>(start) || !std::in_range<std::int32_t>(end) ||
      !std::in_range<std::int32_t>(step)) {
    throw Error(
        fmt::format("arange: got {} to {} in steps of {}, but all must fit in int32, and the step must not be 0", start,
                    end, step));
  }
  const std::int64_t distance = step > 0 ? end - start : start - end;
  const Tensor values = Tensor::empty(device, {distance > 0 ? divide_up(distance, std::abs(step)) : 0}, DType::int32);
  values.stream().launch(
      kernels::ForEach<kernels::Sequence>{values.size(), {values.data<std::int32_t>(), start, step}});
  return Variable::result(values, {}, nullptr);
}

}  // namespace ringfuse::ops
