#include <algorithm>
#include <utility>

#include <fmt/format.h>

#include <ringfuse/core/data/datasets/own_dataset.hpp>
#include <ringfuse/core/data/formats/synthetic.hpp>
#include <ringfuse/launch/setup/own_data.hpp>

namespace ringfuse::launch {
namespace {

std::string describe_form(const SampleForm& form) {
  return fmt::format("samples of {} {}", to_string(form.input),
                     form.classes > 0 ? fmt::format("in {} classes", form.classes)
                     : !form.output.empty()
                         ? fmt::format("with targets of {}", to_string(form.output))
                         : fmt::format("with {} target{}", form.targets, form.targets == 1 ? "" : "s"));
}

void require_model_takes(const SampleForm& form, const models::ModelKind& model) {
  if (model.maps_fields) {
    if (form.output.size() == form.input.size() &&
        std::equal(form.input.begin(), form.input.end() - 1, form.output.begin()))
      return;
    throw InputError(
        fmt::format("the program has {}, but {} maps fields to fields. Give `input` and `output` as "
                    "[grid..., channels], with the same grid",
                    describe_form(form), model.name));
  }
  if (form.input.size() == 3 || model.takes_features) return;
  throw InputError(fmt::format("the program has {}, but {} needs images of [height, width, channels]. Use --model mlp",
                               describe_form(form), model.name));
}

/// --image-size or --sample-shape replaces the grid, and --channels the input's channels.
SampleForm synthetic_form(const DataConfig& config, const models::ModelKind& model, const data::FieldSpec& trained) {
  SampleForm form{.input = trained.has_field_inputs ? data::stacked_shape(trained.inputs) : model.usual.input,
                  .output = trained.has_field_targets ? trained.output() : model.usual.output};
  const auto& size = config.images.size;
  const Shape grid = size ? Shape{size->height, size->width} : config.files.sample_shape;
  for (Shape* shape : {&form.input, &form.output}) {
    if (grid.empty() || shape->empty()) continue;
    shape->erase(shape->begin(), shape->end() - 1);
    shape->insert(shape->begin(), grid.begin(), grid.end());
  }
  if (config.images.channels && !form.input.empty()) form.input.back() = *config.images.channels;
  form.targets = element_count(form.output);
  return form;
}

}  // namespace

Datasets describe_own_data(const SampleForm& form, const models::ModelKind& model) {
  data::check_form(form);
  require_model_takes(form, model);
  data::InputSpec spec{.classes = form.classes};
  if (!form.output.empty())
    spec.fields = {.targets = data::numbered_variables("y", form.output), .has_field_targets = true};
  // A program's targets are taken as they are.
  const std::int64_t count = form.output.empty() ? form.targets : form.output.back();
  spec.targets = {{}, std::vector(count, 0.0), std::vector(count, 1.0)};
  for (std::int64_t target = 0; target < count; ++target) spec.targets.names.push_back(fmt::format("y{}", target));
  return {.spec = spec, .format = std::string(own_format), .description = describe_form(form), .own_form = form};
}

Datasets open_own_data(const DataConfig& config, const DataUse& use) {
  OwnData own = config.open_own_data(config.files.path);
  const bool predicts_training = config.files.is_for_prediction && !own.held_out;
  if (predicts_training) own.held_out = std::exchange(own.training, {});
  if (!config.files.is_for_training && !own.held_out)
    throw InputError("the program has no held-out data to evaluate. Have its `open_data` give some");
  Datasets opened = describe_own_data(config.files.is_for_training ? own.training.form : own.held_out->form, use.model);
  if (own.held_out && own.held_out->form != opened.own_form) {
    throw InputError(fmt::format("the program trains on {}, but holds out {}. Give both one form", opened.description,
                                 describe_own_data(own.held_out->form, use.model).description));
  }
  const bool masks_targets = !opened.own_form.output.empty();
  if (own.held_out)
    opened.held_out = data::make_own_dataset(std::move(*own.held_out), predicts_training ? "training" : "held-out",
                                             use.input_type, Random(0), masks_targets);
  if (config.files.is_for_prediction)
    opened.notes.emplace_back(predicts_training ? "predicting its training split, since it holds nothing out"
                                                : "predicting its held-out split");
  if (!config.files.is_for_training) return opened;
  opened.training = data::make_own_dataset(std::move(own.training), "training", use.input_type,
                                           use.seed.generator(Seed::Use::augmentation), masks_targets);
  return opened;
}

Datasets open_synthetic_fields(const DataConfig& config, const DataUse& use, const data::InputSpec& trained) {
  reject_flags({{config.images.augmentation != data::Augmentation(), "--augment"},
                {config.images.normalization || config.images.measures_normalization, "--normalize"},
                {config.files.held_out_fraction.has_value(), "--holdout"},
                {!config.files.target_columns.empty(), "--targets"},
                {!config.files.axes.empty(), "--axes"},
                {config.files.task == data::Task::classification, "--task classification"},
                {config.classes.has_value(), "--classes"}},
               "synthetic fields");
  const SampleForm form = synthetic_form(config, use.model, trained.fields);
  Datasets opened = describe_own_data(form, use.model);
  opened.format = "synthetic";
  opened.spec.fields.inputs = data::numbered_variables("x", form.input);
  opened.spec.fields.has_field_inputs = true;
  opened.spec.normalization.emplace();
  const auto make = [&](std::int64_t count, Seed::Use purpose) {
    return data::make_own_dataset(data::make_synthetic_fields(count, form, use.seed.generator(purpose)), "synthetic",
                                  use.input_type, Random(0));
  };
  if (config.files.is_for_training) opened.training = make(synthetic_samples, Seed::Use::synthetic_training);
  opened.held_out = make(use.model.synthetic_held_out, Seed::Use::synthetic_held_out);
  return opened;
}

}  // namespace ringfuse::launch
