#include <set>

#include <fmt/format.h>

#include <ringfuse/core/error.hpp>
#include <ringfuse/core/ops/elementwise.hpp>
#include <ringfuse/launch/setup/loss.hpp>
#include <ringfuse/launch/setup/own_model.hpp>
#include <ringfuse/launch/setup/trial_batch.hpp>
#include <ringfuse/models/parameter_hook.hpp>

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

/// An error in a trial pass is a mistake in the program.
Variable blaming(std::string_view culprit, const Shape& batch, const std::function<Variable()>& pass) {
  try {
    return pass();
  } catch (const Error& error) {
    throw InputError(fmt::format("{} fails on a trial batch of {}: {}", culprit, to_string(batch), error.what()));
  }
}

bool fits_the_data(const models::ModelKind& kind, const models::Blueprint& plan, const Shape& output,
                   const Shape& wanted) {
  if (plan.targets == 0) return output == wanted;  // The accuracy needs logits.
  if (kind.loss) return true;
  if (plan.output.empty()) return element_count(output) == element_count(wanted);
  // A field with its axes in another order would be trained on scrambled points.
  const auto without_ones = [](Shape shape) {
    std::erase(shape, 1);
    return shape;
  };
  return without_ones(output) == without_ones(wanted) || output == Shape{wanted[0], plan.targets};
}

std::unique_ptr<models::Model> build_checked(const models::ModelKind& kind, const PrecisionConfig& precision,
                                             models::Initializer& init, const models::Blueprint& plan) {
  std::int64_t made = 0;
  const models::ParameterHook counter([&](const Parameter& /*parameter*/) { ++made; });
  std::unique_ptr<models::Model> model = kind.build(init, plan);
  check_parameters(model.get(), kind.name, made);

  const NoGrad no_grad;
  const Autocast autocast{precision.autocast()};
  const TrialBatch trial(model->device(), kind, plan, precision, 2);
  const Shape& batch = trial.inputs.shape();
  Shape wanted = trial.labels.shape();
  if (plan.targets == 0) wanted.push_back(plan.classes);
  const Variable output = blaming(kind.name, batch, [&] {
    Variable result = model->forward(trial.inputs, {});
    if (result && fits_the_data(kind, plan, result.shape(), wanted)) return result;
    throw Error(fmt::format("it gives {}, but the data needs {}. Size its last layer by {}",
                            result ? to_string(result.shape()) : "nothing", to_string(wanted),
                            plan.output.empty() ? "plan.outputs()" : "plan.output, whose channels are last"));
  });
  blaming(fmt::format("the loss of {}", kind.name), batch, [&] { return loss_of(kind, output, trial.labels); });
  return model;
}

/// Whether the loss reads more of a forward pass than its output, such as a second head that the model keeps.
bool reads_the_model(const models::ModelKind& kind, const std::function<Variable(std::int64_t samples)>& forward,
                     const Tensor& labels) {
  const NoGrad no_grad;
  const Variable output = forward(labels.shape()[0]);
  const auto loss = [&] { return loss_of(kind, output, labels).value().to_bytes(); };
  const std::vector<std::byte> first = loss();
  if (loss() != first) return false;  // It changes by itself.
  forward(1);
  try {
    return loss() != first;
  } catch (const Error&) {
    return true;
  }
}

}  // namespace

std::unique_ptr<models::Model> build_own_model(const models::ModelKind& kind, const PrecisionConfig& precision,
                                               models::Initializer& init, const models::Blueprint& plan) {
  // The model that trains is built last, since the program may keep a pointer to it for its loss.
  if (plan.dropout > 0) {
    models::Initializer copy = init;
    Device& device = build_checked(kind, precision, copy, plan)->device();
    if (!uses_dropout(device, kind, precision.input_type(), plan, batch_of(2, plan.input))) {
      throw InputError(
          fmt::format("--dropout has no effect on {}. Leave it out, or have the model call ops::dropout with "
                      "pass.dropout(plan.dropout)",
                      kind.name));
    }
  }
  return build_checked(kind, precision, init, plan);
}

LossPlan plan_own_loss(const models::ModelKind& kind, const PrecisionConfig& precision, models::Model& model,
                       const models::Blueprint& plan) {
  Device& device = model.device();
  const DType input_type = kind.reads_tokens() ? DType::int32 : precision.input_type();
  const auto output_for = [&](const Tensor& input) {
    const NoGrad no_grad;
    const Autocast autocast{precision.autocast()};
    return model.forward(input, {});
  };
  const auto forward = [&](std::int64_t samples) {
    models::Initializer values(device, Random(samples));
    const Variable input(values.uniform(batch_of(samples, plan.input), 1));
    return blaming(kind.name, input.shape(), [&] { return output_for(input.to(input_type).value()); });
  };
  Shape output = forward(2).shape();
  Shape for_three = forward(3).shape();
  if (!output.empty() && !for_three.empty()) {
    output[0] /= 2;
    for_three[0] /= 3;
  }
  const Tensor two_labels =
      Tensor::zeros(device, batch_of(2, label_shape(kind, plan)), plan.targets > 0 ? DType::fp32 : DType::int32);
  const bool has_output_by_sample =
      !output.empty() && output[0] > 0 && output == for_three && !reads_the_model(kind, forward, two_labels);

  // If the loss cannot be given some samples' outputs, the model is tried with it, on some samples' inputs.
  const models::Loss loss = [&](const Variable& values, const Tensor& labels) {
    return loss_of(kind, has_output_by_sample ? values : output_for(values.to(input_type).value()), labels);
  };
  const LossInputs inputs{has_output_by_sample ? output : batch_of(1, plan.input), batch_of(1, label_shape(kind, plan)),
                          plan.targets > 0 ? 0 : plan.classes};
  LossPlan found = plan_loss(device, loss, inputs);
  if (!has_output_by_sample) found.output.clear();
  found.masks_missing_targets = plan.targets > 0 && masks_missing_targets(device, loss, inputs);
  return found;
}

}  // namespace ringfuse::launch
