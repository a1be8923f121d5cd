#include <algorithm>

#include <fmt/format.h>

#include <ringfuse/core/autocast.hpp>
#include <ringfuse/core/error.hpp>
#include <ringfuse/core/io/text.hpp>
#include <ringfuse/core/ops/loss.hpp>
#include <ringfuse/core/ops/regression_loss.hpp>
#include <ringfuse/launch/setup/loss.hpp>

namespace ringfuse::launch {

kernels::ErrorFunction choose_regression_loss(const LossConfig& config, const models::ModelKind& kind,
                                              const data::TargetSpec& targets, io::Metadata trained) {
  using Kind = kernels::ErrorFunction::Kind;
  const char* flag = config.name ? "--loss" : "--huber-delta";
  if (targets.count() == 0 || kind.loss) {
    if (!config.name && !config.huber_delta) return {};
    throw InputError(
        kind.loss
            ? fmt::format("{} does not apply to {}, which has its own loss. Leave it out", flag, kind.name)
            : fmt::format("{} is for regression, but the data has classes. Leave it out, or pass --task regression",
                          flag));
  }
  const auto* named = std::ranges::find(loss_names, config.name.value_or(trained["loss"]));
  kernels::ErrorFunction function{.masks_missing = true};
  if (named != loss_names.end()) function.kind = static_cast<Kind>(named - loss_names.begin());
  if (function.kind != Kind::huber && config.huber_delta)
    throw InputError("--huber-delta needs --loss huber. Add that");
  function.delta = static_cast<float>(
      config.huber_delta.value_or(std::clamp(io::to_number(trained["huber_delta"]).value_or(1), 1e-6, 1e6)));
  return function;
}

io::Metadata loss_metadata(const kernels::ErrorFunction& function) {
  using Kind = kernels::ErrorFunction::Kind;
  io::Metadata metadata;
  if (function.kind != Kind::squared) metadata["loss"] = loss_names.at(static_cast<std::size_t>(function.kind));
  if (function.kind == Kind::huber) metadata["huber_delta"] = fmt::to_string(function.delta);
  return metadata;
}

Variable loss_of(const models::ModelKind& kind, const Variable& output, const Tensor& labels,
                 const LossOptions& options) {
  if (!kind.loss) {
    return labels.type() == DType::int32
               ? ops::cross_entropy(output, labels, options.smoothing)
               : ops::regression_loss(output, labels, options.regression, options.known_fraction);
  }
  const Autocast as_in_o1(AutocastPolicy(Autocast::type_for(Op::linear, {DType::fp32})));
  const Variable loss = kind.loss(output, labels);
  if (loss && loss.value().size() == 1) return loss.to(DType::fp32);
  throw Error(fmt::format("the loss of {} is not one value. Reduce it, as with ops::mean", kind.name));
}

Variable training_loss(const models::ModelKind& kind, models::Model& model, const Tensor& input, const Tensor& labels,
                       const LossOptions& options, const models::Pass& pass) {
  if (!kind.loss && labels.type() == DType::int32) return model.cross_entropy(input, labels, options.smoothing, pass);
  return loss_of(kind, model.forward(input, pass), labels, options);
}

}  // namespace ringfuse::launch
