#include <set>

#include <fmt/format.h>

#include <ringfuse/core/error.hpp>
#include <ringfuse/core/ops/loss.hpp>
#include <ringfuse/launch/objective.hpp>

namespace ringfuse::launch {

Variable loss_of(const models::ModelKind& kind, const Variable& output, const Tensor& labels, float smoothing) {
  if (!kind.loss) {
    return labels.type() == DType::int32 ? ops::cross_entropy(output, labels, smoothing)
                                         : ops::mean_squared_error(output, labels);
  }
  const Variable loss = kind.loss(output, labels);
  if (loss && loss.value().size() == 1) return loss.to(DType::fp32);
  throw InputError(fmt::format("the loss of {} is not one value. Return the mean over the samples", kind.name));
}

void try_out(models::Model& model, const Options& options, const models::Blueprint& plan) {
  const models::ModelKind& kind = *options.model;
  if (model.parameters().empty())
    throw InputError(fmt::format("{} has no parameters. Make them with add_layer or add_parameter", kind.name));
  std::set<std::string> names;
  for (const NamedParameter& each : model.parameters()) {
    if (!names.insert(each.name).second)
      throw InputError(fmt::format("{} has two parameters named {}. Rename one", kind.name, each.name));
  }

  const NoGrad no_grad;
  const Autocast autocast{options.autocast()};
  Device& device = model.parameters().front().parameter->value().device();
  Shape batch = plan.input;
  batch.insert(batch.begin(), 1);
  Variable output;
  try {
    output = model.forward(Tensor::zeros(device, batch, kind.reads_tokens() ? DType::int32 : options.image_type()), {});
  } catch (const Error& error) {
    throw InputError(fmt::format("{} cannot take a batch of {}: {}", kind.name, to_string(batch), error.what()));
  }
  Shape wanted = kind.reads_tokens() ? batch : Shape{1};
  wanted.push_back(plan.outputs());
  const bool fits = output && (plan.targets > 0 ? output.value().size() == plan.targets : output.shape() == wanted);
  // A loss of its own may take any output, but the accuracy needs logits.
  if (fits || (output && kind.loss && plan.targets > 0)) return;
  throw InputError(
      fmt::format("{} gives {} for a batch of {}, but the data needs {}. Size its last layer by "
                  "plan.outputs()",
                  kind.name, output ? to_string(output.shape()) : "nothing", to_string(batch), to_string(wanted)));
}

}  // namespace ringfuse::launch
