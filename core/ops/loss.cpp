#include <fmt/format.h>

#include <ringfuse/core/autocast.hpp>
#include <ringfuse/core/device.hpp>
#include <ringfuse/core/error.hpp>
#include <ringfuse/core/kernels/kernel.hpp>
#include <ringfuse/core/ops/formula_op.hpp>
#include <ringfuse/core/ops/linear.hpp>
#include <ringfuse/core/ops/loss.hpp>
#include <ringfuse/core/ops/regression_loss.hpp>
#include <ringfuse/core/reduction_hook.hpp>

namespace ringfuse::ops {
namespace {

/// The logits' gradient is stored during forward, before the loss scale is known. With this scale in its place, fp16
/// holds probabilities from 4e-9 to 1.
constexpr float logit_gradient_scale = 0x1p14F;

RowLosses padded_cross_entropy_per_row(const Tensor& logits, std::int64_t classes, const Tensor& labels,
                                       float smoothing, float gradient_scale) {
  const std::int64_t rows = labels.size();
  if (classes < 1 || labels.type() != DType::int32 || logits.size() / logits.shape().back() != rows) {
    Shape shape = logits.shape();
    if (!shape.empty()) shape.back() = classes;
    throw Error(fmt::format("cross_entropy: got logits {} and {} labels {}, but needs one int32 label for each row",
                            to_string(shape), name_of(labels.type()), to_string(labels.shape())));
  }
  const auto per_row = [&] { return Tensor::empty(logits.device(), {rows}); };
  RowLosses scores{per_row(), per_row(), per_row()};
  logits.stream().launch(kernels::CrossEntropy{logits.operand(), labels.data<std::int32_t>(), rows, classes,
                                               scores.losses.data<float>(), scores.log_sums.data<float>(),
                                               scores.hits.data<float>(), smoothing, logits.shape().back() - classes,
                                               gradient_scale});
  return scores;
}

float inverse_count(const Tensor& values) {
  return values.size() > 0 ? 1.0F / static_cast<float>(values.size()) : 0.0F;
}

Tensor mean_of(const Tensor& values) {
  Tensor mean = Tensor::empty(values.device(), {});
  mean.stream().launch(kernels::ColumnSum{values.operand(), mean.operand(), values.size(), 1, inverse_count(values)});
  return mean;
}

/// The result of an op that is the mean over `count` values.
Variable mean_result(const Tensor& mean, std::int64_t count, std::initializer_list<Variable> inputs,
                     std::function<void(Backward&)> backward) {
  return ReductionHook::apply({ReductionHook::Kind::mean, count}, Variable::result(mean, inputs, std::move(backward)));
}

Tensor pad_rows(const Tensor& matrix, std::int64_t rows) {
  const std::int64_t given = matrix.shape()[0];
  if (given == rows) return matrix;
  Tensor padded = Tensor::empty(matrix.device(), {rows, matrix.shape()[1]}, matrix.type());
  padded.rows({0, given}).copy_from(matrix);
  padded.rows({given, rows - given}).zero();
  return padded;
}

/// Writes the leading values of a product to `gradient`, scaled. They are fp32 until then, so that none overflows.
void write_scaled(kernels::Gemm product, const kernels::MultiplyByScalar& scale, const Tensor& gradient) {
  const bool is_in_place = gradient.type() == DType::fp32 && gradient.size() == product.m * product.n;
  const Tensor sums = is_in_place ? gradient : Tensor::empty(gradient.device(), {product.m, product.n});
  product.out = sums.operand();
  sums.stream().launch(product);
  sums.stream().launch(
      kernels::Unary<kernels::MultiplyByScalar>{sums.operand(), gradient.operand(), gradient.size(), scale});
}

/// `weight` times the mean of `function` over the values.
Variable mean_error(std::string_view op, const Variable& values, const Tensor& targets, kernels::ErrorFunction function,
                    float weight) {
  const std::int64_t count = targets.size();
  if (values.value().size() != count || !is_floating(targets.type())) {
    throw Error(fmt::format("{}: got {} and {} targets {}, but needs a floating target for each value", op,
                            to_string(values.shape()), name_of(targets.type()), to_string(targets.shape())));
  }
  const float per_value = weight * inverse_count(targets);
  const Tensor errors = Tensor::empty(targets.device(), {count});
  errors.stream().launch(kernels::Binary<kernels::TargetError>{
      values.value().operand(), targets.operand(), errors.operand(), count, {function}});
  const Tensor loss = mean_of(errors);
  if (weight != 1) loss.stream().launch(kernels::Unary<kernels::Multiply>{loss.operand(), loss.operand(), 1, {weight}});

  return mean_result(loss, count, {values}, [=, x = values.value()](Backward& pass) {
    x.stream().launch(
        kernels::Binary<kernels::TargetErrorGradient>{x.operand(),
                                                      targets.operand(),
                                                      pass.gradient_for(0).operand(),
                                                      count,
                                                      {function, pass.upstream().data<float>(), per_value}});
  });
}

}  // namespace

RowLosses cross_entropy_per_row(const Tensor& logits, const Tensor& labels, float smoothing) {
  return padded_cross_entropy_per_row(logits, logits.shape().empty() ? 0 : logits.shape().back(), labels, smoothing, 0);
}

Variable cross_entropy(const Variable& logits, const Tensor& labels, float smoothing) {
  // The kernels widen as they read, so fp32 needs no copy of the logits.
  const DType type = Autocast::type_for(Op::cross_entropy, {logits.type()});
  const Variable input = type == DType::fp32 ? logits : logits.to(type);

  const RowLosses scores = cross_entropy_per_row(input.value(), labels, smoothing);
  const std::int64_t rows = labels.size();
  const float per_row = inverse_count(labels);
  const Tensor loss = mean_of(scores.losses);

  return mean_result(loss, rows, {input}, [=, x = input.value(), log_sums = scores.log_sums](Backward& pass) {
    x.stream().launch(kernels::CrossEntropyGradient{x.operand(), labels.data<std::int32_t>(), rows, x.shape().back(),
                                                    log_sums.data<float>(), pass.upstream().data<float>(), per_row,
                                                    pass.gradient_for(0).operand(), smoothing});
  });
}

Variable linear_cross_entropy(const Variable& input, const Variable& weight, const Tensor& labels, float smoothing) {
  const DType type = Autocast::type_for(Op::linear, {input.type(), weight.type()});
  const DType loss_type = Autocast::type_for(Op::cross_entropy, {type});
  const bool fits = weight.shape().size() == 2 && !input.shape().empty() && input.shape().back() == weight.shape()[1];
  if (!fits || (loss_type != DType::fp32 && loss_type != type))
    return cross_entropy(linear(input, weight), labels, smoothing);

  const Variable x = input.to(type);
  const Variable w = weight.to(type);
  Device& device = x.value().device();
  const std::int64_t classes = w.shape()[0];
  const std::int64_t width = w.shape()[1];
  const std::int64_t row_size = round_up(classes, device.preferred_layout().logits_multiple);
  const Tensor table = pad_rows(w.value(), row_size);
  Shape shape(x.shape().begin(), x.shape().end() - 1);
  const std::int64_t rows = element_count(shape);
  shape.push_back(row_size);
  const Tensor logits = Tensor::empty(device, shape, type);
  const auto product = [=](const Tensor& a, const Tensor& b, kernels::Gemm sizes) {
    sizes.a = a.operand();
    sizes.b = b.operand();
    sizes.unpadded_fraction = row_size > 0 ? static_cast<double>(classes) / static_cast<double>(row_size) : 1;
    return sizes;
  };
  logits.stream().launch(
      product(x.value(), table, {.out = logits.operand(), .m = rows, .n = row_size, .k = width, .transpose_b = true}));
  const float scale = x.tracks_gradient() || w.tracks_gradient() ? logit_gradient_scale : 0;
  const Tensor loss = mean_of(padded_cross_entropy_per_row(logits, classes, labels, smoothing, scale).losses);

  return mean_result(loss, rows, {x, w}, [=, in = x.value(), per_row = inverse_count(labels)](Backward& pass) {
    const kernels::MultiplyByScalar rest{pass.upstream().data<float>(), per_row / logit_gradient_scale};
    if (pass.needs_gradient(0))
      write_scaled(product(logits, table, {.m = rows, .n = width, .k = row_size}), rest, pass.gradient_for(0));
    if (!pass.needs_gradient(1)) return;
    write_scaled(product(logits, in, {.m = row_size, .n = width, .k = rows, .transpose_a = true}), rest,
                 pass.gradient_for(1));
  });
}

Variable cross_entropy_per_sample(const Variable& logits, const Tensor& labels, float smoothing,
                                  std::int32_t ignore_index) {
  const Tensor& x = logits.value();
  const RowLosses scores = cross_entropy_per_row(x, labels, smoothing);
  const Shape shape(x.shape().begin(), x.shape().end() - 1);
  const Variable losses =
      Variable::result(scores.losses.reshape(shape), {logits}, [=, log_sums = scores.log_sums](Backward& pass) {
        x.stream().launch(kernels::CrossEntropyGradient{
            x.operand(), labels.data<std::int32_t>(), labels.size(), x.shape().back(), log_sums.data<float>(),
            pass.upstream().data<float>(), 1, pass.gradient_for(0).operand(), smoothing, /*is_per_row=*/true});
      });
  return masked_fill(losses, eq(labels.reshape(shape), ignore_index), 0);
}

Variable binary_cross_entropy_with_logits(const Variable& logits, const Variable& targets, Reduction reduction) {
  constexpr std::string_view op = "binary_cross_entropy_with_logits";
  // Broadcasting [batch, 1] against [batch] would give a wrong loss of a plausible size.
  if (logits.shape() != targets.shape()) {
    throw Error(fmt::format("{}: the logits are {} and the targets {}, but they must have the same shape", op,
                            to_string(logits.shape()), to_string(targets.shape())));
  }
  Variable losses = binary_op(op, {kernels::Function::binary_cross_entropy}, logits, targets, DType::fp32);
  if (reduction == Reduction::none) return losses;
  return reduction == Reduction::mean ? mean(losses) : sum(losses);
}

Variable mean_squared_error(const Variable& values, const Tensor& targets) {
  return mean_error("mean_squared_error", values, targets, {}, 1);
}

Variable regression_loss(const Variable& values, const Tensor& targets, const kernels::ErrorFunction& function,
                         float known_fraction) {
  return mean_error("regression_loss", values, targets, function, known_fraction > 0 ? 1 / known_fraction : 0);
}

}  // namespace ringfuse::ops
