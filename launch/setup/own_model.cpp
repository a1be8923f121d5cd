#include <set>

#include <fmt/format.h>

#include <ringfuse/core/error.hpp>
#include <ringfuse/launch/setup/loss.hpp>
#include <ringfuse/launch/setup/own_model.hpp>
#include <ringfuse/models/parameter_counter.hpp>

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

/// A model is free to ignore `plan.dropout`. This tries fresh copies, since a training pass changes a model.
bool uses_dropout(Device& device, const models::ModelKind& kind, DType input_type, models::Blueprint plan,
                  const Shape& batch) {
  const auto outcome = [&](float rate) {
    plan.dropout = rate;
    models::Initializer init(device, Random(0));
    const Tensor input =
        kind.reads_tokens() ? Tensor::zeros(device, batch, DType::int32) : init.uniform(batch, 1).to(input_type);
    const models::Pass pass{.training = true};
    std::vector<float> output = kind.build(init, plan)->forward(input, pass).value().to_floats();
    return std::pair(std::move(output), *pass.dropout_rates);
  };
  return outcome(0) != outcome(0.5F);
}

}  // namespace

std::unique_ptr<models::Model> build_own_model(const models::ModelKind& kind, const PrecisionConfig& precision,
                                               models::Initializer& init, const models::Blueprint& plan) {
  const std::int64_t before = models::parameters_added_so_far();
  std::unique_ptr<models::Model> model = kind.build(init, plan);
  check_parameters(model.get(), kind.name, models::parameters_added_so_far() - before);

  const NoGrad no_grad;
  const Autocast autocast{precision.autocast()};
  Device& device = model->parameters().front().parameter->value().device();
  constexpr std::int64_t samples = 2;
  Shape batch = plan.input;
  batch.insert(batch.begin(), samples);
  const Shape labels = kind.reads_tokens() ? batch : Shape{samples};
  Shape wanted = labels;
  const Shape one_output = plan.output.empty() ? Shape{plan.outputs()} : plan.output;
  wanted.insert(wanted.end(), one_output.begin(), one_output.end());
  try {
    const Variable output =
        model->forward(Tensor::zeros(device, batch, kind.reads_tokens() ? DType::int32 : precision.input_type()), {});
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
  if (plan.dropout > 0 && !uses_dropout(device, kind, precision.input_type(), plan, batch)) {
    throw InputError(
        fmt::format("--dropout has no effect on {}. Leave it out, or have the model call ops::dropout with "
                    "pass.dropout(plan.dropout)",
                    kind.name));
  }
  return model;
}

}  // namespace ringfuse::launch
