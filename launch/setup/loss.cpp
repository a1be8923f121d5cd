#include <set>

#include <fmt/format.h>

#include <ringfuse/core/error.hpp>
#include <ringfuse/core/ops/loss.hpp>
#include <ringfuse/launch/setup/loss.hpp>

namespace ringfuse::launch {
namespace {

void check_parameters(const models::Model* model, std::string_view name, std::int64_t made) {
  if (model == nullptr || model->parameters().empty())
    throw InputError(fmt::format("{} has no parameters. Make them with add_layer or add_parameter", name));
  if (const std::int64_t lost = made - std::ssize(model->parameters()); lost > 0) {
    throw InputError(fmt::format(
        "{} makes {} parameters that would be neither trained nor saved. Make each layer with add_layer", name, lost));
  }
  std::set<std::string> names;
  for (const NamedParameter& each : model->parameters()) {
    if (!names.insert(each.name).second)
      throw InputError(fmt::format("{} has two parameters named {}. Rename one", name, each.name));
  }
}

/// A model is free to ignore `plan.dropout`. Spare copies show whether it does, since a training pass changes a model.
bool heeds_dropout(Device& device, const Options& options, models::Blueprint plan, const Shape& batch) {
  const auto outcome = [&](float rate) {
    plan.dropout = rate;
    models::Initializer init(device, Random(0));
    const Tensor input = options.model->reads_tokens() ? Tensor::zeros(device, batch, DType::int32)
                                                       : init.uniform(batch, 1).to(options.image_type());
    const models::Pass pass{.training = true};
    std::vector<float> output = options.model->build(init, plan)->forward(input, pass).value().to_floats();
    return std::pair(std::move(output), *pass.dropout_rates);
  };
  return outcome(0) != outcome(0.5F);
}

}  // namespace

Variable loss_of(const models::ModelKind& kind, const Variable& output, const Tensor& labels, float smoothing) {
  if (!kind.loss) {
    return labels.type() == DType::int32 ? ops::cross_entropy(output, labels, smoothing)
                                         : ops::mean_squared_error(output, labels);
  }
  const Variable loss = kind.loss(output, labels);
  if (loss && loss.value().size() == 1) return loss.to(DType::fp32);
  throw Error(fmt::format("the loss of {} is not one value. Return the mean over the samples", kind.name));
}

Variable training_loss(const models::ModelKind& kind, models::Model& model, const Tensor& input, const Tensor& labels,
                       float smoothing, const models::Pass& pass) {
  if (!kind.loss && labels.type() == DType::int32) return model.cross_entropy(input, labels, smoothing, pass);
  return loss_of(kind, model.forward(input, pass), labels, smoothing);
}

std::unique_ptr<models::Model> build_and_try_out(models::Initializer& init, const Options& options,
                                                 const models::Blueprint& plan) {
  const models::ModelKind& kind = *options.model;
  const std::int64_t before = models::parameters_added_so_far();
  std::unique_ptr<models::Model> model = kind.build(init, plan);
  check_parameters(model.get(), kind.name, models::parameters_added_so_far() - before);

  const NoGrad no_grad;
  const Autocast autocast{options.autocast()};
  Device& device = model->parameters().front().parameter->value().device();
  constexpr std::int64_t samples = 2;
  Shape batch = plan.input;
  batch.insert(batch.begin(), samples);
  const Shape labels = kind.reads_tokens() ? batch : Shape{samples};
  Shape wanted = labels;
  wanted.push_back(plan.outputs());
  try {
    const Variable output =
        model->forward(Tensor::zeros(device, batch, kind.reads_tokens() ? DType::int32 : options.image_type()), {});
    // In regression a loss of its own may take any output, but the accuracy needs logits.
    const bool regresses = plan.targets > 0;
    if (!output ||
        (regresses ? !kind.loss && output.value().size() != element_count(wanted) : output.shape() != wanted)) {
      throw Error(fmt::format("it gives {}, but the data needs {}. Size its last layer by plan.outputs()",
                              output ? to_string(output.shape()) : "nothing", to_string(wanted)));
    }
    loss_of(kind, output, regresses ? Tensor::zeros(device, wanted) : Tensor::zeros(device, labels, DType::int32));
  } catch (const Error& error) {
    throw InputError(fmt::format("{} fails on a batch of {}: {}", kind.name, to_string(batch), error.what()));
  }
  if (plan.dropout > 0 && !heeds_dropout(device, options, plan, batch)) {
    throw InputError(
        fmt::format("--dropout has no effect on {}. Leave it out, or have the model call ops::dropout with "
                    "pass.dropout(plan.dropout)",
                    kind.name));
  }
  return model;
}

}  // namespace ringfuse::launch
