#include <memory>

#include <fmt/format.h>

#include <ringfuse/core/autocast.hpp>
#include <ringfuse/core/device.hpp>
#include <ringfuse/core/error.hpp>
#include <ringfuse/core/kernels/kernel.hpp>
#include <ringfuse/core/ops/norm.hpp>
#include <ringfuse/core/ops/norm_common.hpp>

namespace ringfuse::ops {
namespace {

/// A 16-bit branch of an fp32 residual stream needs the stream's gradient in 16 bits, so the layer norm's backward
/// writes it in both types.
struct BranchGradient {
  DType type;
  Tensor exact{};
  Tensor rounded{};
};

/// The two terms of a sum that has not been computed yet.
struct Terms {
  Tensor first;
  Tensor second;
  std::shared_ptr<BranchGradient> of_second;  ///< Optional.
};

struct RowNorm {
  std::string_view op;
  Variable weight;
  Variable bias;  ///< Optional.
  float eps;
  bool is_rms = false;
};

/// With `terms`, it first writes their sum to `x`.
Variable normalize_rows(const Variable& x, const RowNorm& norm, const Terms& terms) {
  const Variable w = norm.weight.to(DType::fp32);
  const Variable b = norm.bias.to(DType::fp32);
  const std::int64_t columns = channels_of(norm.op, x, {w.value(), (b ? b : w).value()});
  check_eps(norm.op, norm.eps);
  const std::int64_t rows = x.value().size() / columns;
  Device& device = w.value().device();
  const Tensor y = Tensor::empty(device, x.shape(), Autocast::type_for(Op::layer_norm, {x.type()}));
  const Tensor stats = Tensor::empty(device, {2, rows});
  // For an fp32 input with a 16-bit result, saving the normalised values instead of the input halves the memory.
  const bool keeps_normal = x.tracks_gradient() && size_of(y.type()) < size_of(x.type());
  const Tensor normal = keeps_normal ? Tensor::empty(device, y.shape(), y.type()) : Tensor();
  kernels::LayerNorm forward{rows,
                             columns,
                             (terms.first ? terms.first : x.value()).operand(),
                             y.operand(),
                             w.value().data<float>(),
                             b.value().data<float>(),
                             stats.data<float>(),
                             stats.data<float>() + rows,
                             normal.operand(),
                             terms.second.operand(),
                             terms.first ? x.value().operand() : kernels::Operand(),
                             norm.eps,
                             norm.is_rms};
  y.stream().launch(forward);
  forward.in = keeps_normal ? kernels::Operand() : x.value().operand();
  forward.out = forward.addend = forward.sum = {};
  forward.bias = nullptr;

  const auto backward = [forward, stats, weights = w.value(), saved = keeps_normal ? normal : x.value(),
                         branch = terms.of_second](Backward& pass) {
    const Tensor so_far = pass.needs_gradient(0) ? pass.take_gradient_so_far(0) : Tensor();
    const Tensor dx = gradient_or_scratch(pass, 0, saved);
    const Tensor grad_weight = gradient_or_scratch(pass, 1, weights);
    const Tensor grad_bias = pass.needs_gradient(2) ? pass.gradient_for(2) : Tensor();
    if (branch) *branch = {branch->type, dx, Tensor::empty(dx.device(), dx.shape(), branch->type)};
    stats.stream().launch(kernels::LayerNormGradient{forward, pass.upstream().operand(), so_far.operand(), dx.operand(),
                                                     grad_weight.data<float>(), grad_bias.data<float>(),
                                                     branch ? branch->rounded.operand() : kernels::Operand()});
  };
  return Variable::result(y, {x, w, b}, backward);
}

SumAndNorm add_and_normalize_rows(const Variable& x, const Variable& branch, const RowNorm& norm) {
  if (x.shape() != branch.shape()) {
    throw Error(
        fmt::format("{}: the shapes {} and {} differ", norm.op, to_string(x.shape()), to_string(branch.shape())));
  }
  const DType type = Autocast::type_for(Op::add, {x.type(), branch.type()});
  const bool rounds = branch.tracks_gradient() && size_of(branch.type()) < size_of(type);
  const auto of_branch = rounds ? std::make_shared<BranchGradient>(BranchGradient{branch.type()}) : nullptr;
  const Variable sum =
      Variable::result(Tensor::empty(x.value().device(), x.shape(), type), {x, branch}, [of_branch](Backward& pass) {
        // The norm's rounded copy is the whole gradient only if nothing was added after it.
        const bool has_copy = of_branch && of_branch->exact.data() == pass.upstream().data();
        pass.pass_on(0, pass.upstream());
        pass.pass_on(1, has_copy ? of_branch->rounded : pass.upstream());
      });
  return {sum, normalize_rows(sum, norm, {x.value(), branch.value(), of_branch})};
}

}  // namespace

Variable layer_norm(const Variable& x, const Variable& weight, const Variable& bias, float eps) {
  return normalize_rows(x, {"layer_norm", weight, bias, eps}, {});
}

Variable rms_norm(const Variable& x, const Variable& weight, float eps) {
  return normalize_rows(x, {"rms_norm", weight, {}, eps, /*is_rms=*/true}, {});
}

SumAndNorm add_layer_norm(const Variable& x, const Variable& branch, const Variable& weight, const Variable& bias,
                          float eps) {
  return add_and_normalize_rows(x, branch, {"add_layer_norm", weight, bias, eps});
}

SumAndNorm add_rms_norm(const Variable& x, const Variable& branch, const Variable& weight, float eps) {
  return add_and_normalize_rows(x, branch, {"add_rms_norm", weight, {}, eps, /*is_rms=*/true});
}

}  // namespace ringfuse::ops
