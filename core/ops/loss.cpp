#include <fmt/format.h>

#include <ringfuse/core/autocast.hpp>
#include <ringfuse/core/device.hpp>
#include <ringfuse/core/error.hpp>
#include <ringfuse/core/kernels/kernel.hpp>
#include <ringfuse/core/ops/loss.hpp>

namespace ringfuse::ops {

RowScores score_rows(const Tensor& logits, const Tensor& labels, float smoothing) {
  const std::int64_t classes = logits.shape().empty() ? 0 : logits.shape().back();
  const std::int64_t rows = labels.size();
  if (classes < 1 || labels.type() != DType::int32 || logits.size() / classes != rows) {
    throw Error(fmt::format("cross_entropy: got logits {} and {} labels {}, but needs one int32 label for each row",
                            to_string(logits.shape()), name_of(labels.type()), to_string(labels.shape())));
  }
  const auto per_row = [&] { return Tensor::empty(logits.device(), {rows}); };
  RowScores scores{per_row(), per_row(), per_row()};
  logits.stream().launch(kernels::CrossEntropy{logits.operand(), labels.data<std::int32_t>(), rows, classes,
                                               scores.losses.data<float>(), scores.log_sums.data<float>(),
                                               scores.hits.data<float>(), smoothing});
  return scores;
}

Variable cross_entropy(const Variable& logits, const Tensor& labels, float smoothing) {
  // The kernels widen as they read, so fp32 needs no copy of the logits.
  const DType type = Autocast::type_for(Op::cross_entropy, {logits.type()});
  const Variable input = type == DType::fp32 ? logits : logits.to(type);

  const RowScores scores = score_rows(input.value(), labels, smoothing);
  const std::int64_t rows = labels.size();
  const float per_row = rows > 0 ? 1.0F / static_cast<float>(rows) : 0.0F;
  const Tensor loss = Tensor::empty(labels.device(), {});
  loss.stream().launch(kernels::ColumnSum{scores.losses.operand(), loss.operand(), rows, 1, per_row});

  return Variable::result(loss, {input}, [=, x = input.value(), log_sums = scores.log_sums](Backward& pass) {
    x.stream().launch(kernels::CrossEntropyGradient{x.operand(), labels.data<std::int32_t>(), rows, x.shape().back(),
                                                    log_sums.data<float>(), pass.upstream().data<float>(), per_row,
                                                    pass.gradient_for(0).operand(), smoothing});
  });
}

Variable mean(const Variable& values) {
  const Tensor& x = values.value();
  const float per_value = x.size() > 0 ? 1.0F / static_cast<float>(x.size()) : 0.0F;
  const Tensor result = Tensor::empty(x.device(), {});
  x.stream().launch(kernels::ColumnSum{x.operand(), result.operand(), x.size(), 1, per_value});
  return Variable::result(result, {values}, [=](Backward& pass) {
    x.stream().launch(kernels::Unary<kernels::MeanGradient>{
        x.operand(), pass.gradient_for(0).operand(), x.size(), {pass.upstream().data<float>(), per_value}});
  });
}

Variable mean_squared_error(const Variable& values, const Tensor& targets) {
  const std::int64_t count = targets.size();
  if (values.value().size() != count || !is_floating(targets.type())) {
    throw Error(fmt::format("mean_squared_error: got {} and {} targets {}, but needs a floating target for each value",
                            to_string(values.shape()), name_of(targets.type()), to_string(targets.shape())));
  }
  const float per_value = count > 0 ? 1.0F / static_cast<float>(count) : 0.0F;
  const Tensor squares = Tensor::empty(targets.device(), {count});
  const Tensor loss = Tensor::empty(targets.device(), {});
  loss.stream().launch(
      kernels::Binary<kernels::SquaredError>{values.value().operand(), targets.operand(), squares.operand(), count});
  loss.stream().launch(kernels::ColumnSum{squares.operand(), loss.operand(), count, 1, per_value});

  return Variable::result(loss, {values}, [=, x = values.value()](Backward& pass) {
    x.stream().launch(kernels::Binary<kernels::SquaredErrorGradient>{x.operand(),
                                                                     targets.operand(),
                                                                     pass.gradient_for(0).operand(),
                                                                     count,
                                                                     {pass.upstream().data<float>(), per_value}});
  });
}

}  // namespace ringfuse::ops
