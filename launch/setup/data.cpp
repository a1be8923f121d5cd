#include <cmath>

#include <fmt/format.h>

#include <ringfuse/core/data/datasets/classes.hpp>
#include <ringfuse/core/data/datasets/image_shape.hpp>
#include <ringfuse/core/data/datasets/own_dataset.hpp>
#include <ringfuse/core/data/datasets/value_scale.hpp>
#include <ringfuse/core/data/formats/synthetic.hpp>
#include <ringfuse/core/io/text.hpp>
#include <ringfuse/launch/setup/data.hpp>
#include <ringfuse/launch/setup/token_data.hpp>

namespace ringfuse::launch {
namespace {

double entropy_of(const std::vector<std::int32_t>& labels, std::int64_t classes) {
  std::vector<double> shares(classes);
  for (const std::int32_t label : labels) shares[label] += 1 / static_cast<double>(labels.size());
  double entropy = 0;
  for (const double share : shares) entropy -= share > 0 ? share * std::log(share) : 0;
  return entropy;
}

Datasets prepare_images(data::OpenContext& context, const DataConfig& config, const DataUse& use,
                        data::StoredSplits stored, data::Classes classes) {
  classes = data::resolve_classes(stored, std::move(classes), config.files.is_for_training);
  data::apply_holdout(context, stored);
  const models::ModelKind& model = use.model;
  data::ImageTransform preparation = data::choose_shape(context, stored, config.images,
                                                        {std::string(model.name),
                                                         {model.usual.image.height, model.usual.image.width},
                                                         model.takes_features,
                                                         use.input_type});
  data::choose_scale(context, stored, config.images, preparation);

  const data::Samples& first = stored.first();
  Datasets opened{
      .spec = context.resolved_spec,
      .spec_origin = context.weights_spec.size && !context.weights_spec.is_resumed ? context.weights_spec.origin : "",
      .preparation = preparation,
      .is_reshaped = first.shape != Shape{preparation.size.height, preparation.size.width, preparation.channels},
      .format = first.format};
  opened.description = first.are_features ? first.describe_shape()
                                          : fmt::format("images of {}x{}x{}", preparation.channels,
                                                        preparation.size.height, preparation.size.width);
  opened.description += fmt::format(" in {} classes", classes.count);
  if (classes.names.size() > 1)
    opened.description +=
        fmt::format(" ({} to {})", io::quoted(classes.names.front()), io::quoted(classes.names.back()));
  if (opened.is_reshaped && !first.shape.empty()) opened.notes.push_back("made from " + first.describe_shape());
  opened.spec.classes = classes.count;
  opened.spec.class_names = std::move(classes.names);
  if (config.files.is_for_training) opened.chance_loss = entropy_of(first.labels.numbers, classes.count);
  if (stored.held_out) opened.held_out = data::make_image_dataset(std::move(*stored.held_out), preparation);
  preparation.random = use.seed.generator(Seed::Use::augmentation);
  if (stored.training && config.files.is_for_training)
    opened.training = data::make_image_dataset(std::move(*stored.training), preparation);
  add_notes(opened, context);
  return opened;
}

Datasets open_synthetic_images(data::RankGroup& group, const DataConfig& config, const DataUse& use,
                               const data::InputSpec& trained) {
  const models::Blueprint& usual = use.model.usual;
  const image::Size size =
      config.images.size.value_or(trained.size.value_or(image::Size{usual.image.height, usual.image.width}));
  const Shape shape{size.height, size.width,
                    config.images.channels.value_or(trained.channels > 0 ? trained.channels : usual.image.channels)};
  const std::int64_t classes = config.classes.value_or(trained.classes > 0 ? trained.classes : usual.classes);
  const auto make = [&](std::int64_t count, Seed::Use purpose) {
    return std::optional(data::make_synthetic(count, shape, classes, use.seed.generator(purpose)));
  };
  // Noise need not be scaled as the weights' data was, but a run on it must resume as it began.
  data::OpenContext context(group, config.files, trained.is_resumed ? trained : data::InputSpec());
  return prepare_images(context, config, use,
                        {config.files.is_for_training || config.images.measures_normalization
                             ? make(synthetic_samples, Seed::Use::synthetic_training)
                             : std::nullopt,
                         make(use.model.synthetic_held_out, Seed::Use::synthetic_held_out)},
                        {classes, "the model"});
}

Datasets open_images(data::RankGroup& group, const DataConfig& config, const DataUse& use, data::InputSpec trained) {
  if (config.is_synthetic()) return open_synthetic_images(group, config, use, trained);
  if (!config.class_names.empty()) trained.class_names = data::read_class_names(config.class_names);
  data::OpenContext context(group, config.files, data::Modality::images, trained);
  data::StoredSplits stored = data::open_stored_splits(context, config.images.measures_normalization);
  return prepare_images(context, config, use, std::move(stored), stated_classes(config, use, trained));
}

Datasets describe_own(const SampleForm& form, const models::ModelKind& model) {
  data::check_form(form);
  const std::string samples =
      fmt::format("samples of {} {}", to_string(form.input),
                  form.classes > 0 ? fmt::format("in {} classes", form.classes)
                                   : fmt::format("with {} target{}", form.targets, form.targets == 1 ? "" : "s"));
  if (form.input.size() != 3 && !model.takes_features) {
    throw InputError(fmt::format(
        "the program has {}, but {} needs images of [height, width, channels]. Use --model mlp", samples, model.name));
  }
  data::InputSpec spec{.classes = form.classes};
  // A program's targets are taken as they are.
  spec.targets = {{}, std::vector(form.targets, 0.0), std::vector(form.targets, 1.0)};
  for (std::int64_t target = 0; target < form.targets; ++target)
    spec.targets.names.push_back(fmt::format("y{}", target));
  return {.spec = spec, .format = std::string(own_format), .description = samples, .own_form = form};
}

Datasets open_own(const DataConfig& config, const DataUse& use) {
  OwnData own = config.open_own_data(config.files.path);
  if (!config.files.is_for_training && !own.held_out)
    throw InputError("the program has no held-out data to evaluate. Have its `open_data` give some");
  Datasets opened = describe_own(config.files.is_for_training ? own.training.form : own.held_out->form, use.model);
  if (own.held_out && own.held_out->form != opened.own_form) {
    throw InputError(fmt::format("the program trains on {}, but holds out {}. Give both one form", opened.description,
                                 describe_own(own.held_out->form, use.model).description));
  }
  if (own.held_out)
    opened.held_out = data::make_own_dataset(std::move(*own.held_out), "held-out", use.input_type, Random(0));
  if (!config.files.is_for_training) return opened;
  opened.training = data::make_own_dataset(std::move(own.training), "training", use.input_type,
                                           use.seed.generator(Seed::Use::augmentation));
  return opened;
}

}  // namespace

Datasets open_data(data::RankGroup& group, const DataConfig& config, const DataUse& use, data::InputSpec trained) {
  if (config.trainer_samples) return describe_own(*config.trainer_samples, use.model);
  if (config.open_own_data) return open_own(config, use);
  return use.model.reads_tokens() ? open_tokens(group, config, use, trained)
                                  : open_images(group, config, use, std::move(trained));
}

}  // namespace ringfuse::launch
