#include <algorithm>
#include <cmath>
#include <utility>

#include <fmt/format.h>

#include <ringfuse/core/data/datasets/classes.hpp>
#include <ringfuse/core/data/datasets/image_shape.hpp>
#include <ringfuse/core/data/datasets/pretrained_classes.hpp>
#include <ringfuse/core/data/datasets/regression_dataset.hpp>
#include <ringfuse/core/data/datasets/value_scale.hpp>
#include <ringfuse/core/data/formats/synthetic.hpp>
#include <ringfuse/core/io/text.hpp>
#include <ringfuse/launch/setup/data.hpp>
#include <ringfuse/launch/setup/field_data.hpp>
#include <ringfuse/launch/setup/own_data.hpp>
#include <ringfuse/launch/setup/token_data.hpp>
#include <ringfuse/launch/setup/trainer_data.hpp>

namespace ringfuse::launch {
namespace {

double entropy_of(const std::vector<std::int32_t>& labels, std::int64_t classes) {
  std::vector<double> shares(classes);
  for (const std::int32_t label : labels) shares[label] += 1 / static_cast<double>(labels.size());
  double entropy = 0;
  for (const double share : shares) entropy -= share > 0 ? share * std::log(share) : 0;
  return entropy;
}

/// Names the classes, and makes the data sets.
void add_classification(Datasets& opened, data::StoredSplits stored, data::Classes classes,
                        const DatasetMaker& make_inputs) {
  opened.description += fmt::format(" in {} classes", classes.count);
  if (classes.names.size() > 1)
    opened.description +=
        fmt::format(" ({} to {})", io::quoted(classes.names.front()), io::quoted(classes.names.back()));
  opened.spec.classes = classes.count;
  opened.spec.class_names = std::move(classes.names);
  if (stored.held_out) opened.held_out = make_inputs(std::move(*stored.held_out), /*is_trained_on=*/false);
  if (!stored.training) return;
  opened.chance_loss = entropy_of(stored.training->labels.numbers, classes.count);
  opened.training = make_inputs(std::move(*stored.training), /*is_trained_on=*/true);
}

/// The targets of samples that have none to read. --targets names the outputs of another program's weights.
data::TargetSpec stated_targets(const data::OpenContext& context) {
  const data::InputSpec& trained = context.weights_spec;
  const std::vector<std::string>& stated = context.options.target_columns;
  if (trained.targets.count() > 0 &&
      (stated.empty() || context.has_read_table || std::ranges::is_permutation(stated, trained.targets.names)))
    return trained.targets;
  if (trained.targets.count() > 0)
    throw InputError(fmt::format(
        "--targets gives other names than {} predicts. Leave it out, or train with --new-classifier", trained.origin));
  const std::vector<std::string> names =
      stated.empty() ? data::numbered_targets(std::max<std::int64_t>(trained.classes, 1)) : stated;
  if (trained.classes > 0) return data::targets_of_weights(context, names);
  return {names, std::vector(names.size(), 0.0), std::vector(names.size(), 1.0)};
}

/// Standardises the targets as the weights do or as the training split suggests, and makes the data sets.
void add_regression(Datasets& opened, data::OpenContext& context, data::StoredSplits stored, const DataConfig& config,
                    DType output_type, const DatasetMaker& make_inputs) {
  data::TargetSpec& spec = opened.spec.targets;
  spec = config.files.is_for_prediction ? stated_targets(context) : data::targets_of_weights(context, spec.names);
  if (stored.training && stored.held_out) data::require_same_targets(*stored.training, *stored.held_out);
  const auto make = [&](data::Samples& samples, bool is_trained_on) {
    data::TargetSummary summary;
    if (!config.files.is_for_prediction) {
      summary = data::summarize_targets(context.group, samples);
      if (spec.count() == 0) spec = data::standardize_targets(context, summary);
      data::check_targets(context, samples, summary, spec,
                          {is_trained_on, config.images.measures_normalization, output_type});
      if (opened.known_targets.empty()) opened.known_targets = summary.known;
    }
    data::TargetReader targets = samples.read_targets;
    return data::make_regression_dataset(make_inputs(std::move(samples), is_trained_on), std::move(targets), spec,
                                         std::move(summary));
  };
  if (stored.training) opened.training = make(*stored.training, /*is_trained_on=*/true);
  if (stored.held_out) opened.held_out = make(*stored.held_out, /*is_trained_on=*/false);
  opened.description += fmt::format(" with {} target{}", spec.count(), spec.count() == 1 ? "" : "s");
}

/// Chooses the shape and the scale of images or features, and describes them in `opened`.
DatasetMaker prepare_images(Datasets& opened, data::OpenContext& context, const DataConfig& config, const DataUse& use,
                            data::StoredSplits& stored) {
  const models::ModelKind& model = use.model;
  data::ImageTransform preparation = data::choose_shape(context, stored, config.images,
                                                        {std::string(model.name),
                                                         {model.usual.image.height, model.usual.image.width},
                                                         model.takes_features,
                                                         use.input_type});
  data::choose_scale(context, stored, config.images, preparation);

  const data::Samples& first = stored.first();
  opened.spec = context.resolved_spec;
  opened.preparation = preparation;
  opened.is_reshaped = first.shape != Shape{preparation.size.height, preparation.size.width, preparation.channels};
  opened.description = first.are_features ? first.describe_shape()
                                          : fmt::format("images of {}x{}x{}", preparation.channels,
                                                        preparation.size.height, preparation.size.width);
  if (opened.is_reshaped && !first.shape.empty()) opened.notes.push_back("made from " + first.describe_shape());
  data::ImageTransform augmented = preparation;
  augmented.random = use.seed.generator(Seed::Use::augmentation);
  return [preparation, augmented](data::Samples samples, bool is_trained_on) {
    return data::make_image_dataset(std::move(samples), is_trained_on ? augmented : preparation);
  };
}

Datasets prepare_samples(data::OpenContext& context, const DataConfig& config, const DataUse& use,
                         data::StoredSplits stored, data::Classes classes) {
  const bool is_regression = context.task == data::Task::regression;
  if (!is_regression) {
    data::match_pretrained_classes(stored, classes, config.files.is_for_training);
    classes = data::resolve_classes(stored, std::move(classes), config.files.is_for_training);
  }
  data::apply_holdout(context, stored);
  const data::InputSpec& trained = context.weights_spec;
  const bool follows_weights = (trained.size || trained.fields.has_field_inputs) && !trained.is_resumed;
  Datasets opened{.spec_origin = follows_weights ? trained.origin : "",
                  .format = stored.first().format,
                  .sources = context.sources};
  const DatasetMaker make = stored.first().read_input_fields ? prepare_fields(opened, context, config, use, stored)
                                                             : prepare_images(opened, context, config, use, stored);
  if (!config.files.is_for_training) stored.training.reset();
  if (opened.spec.fields.has_field_targets) {
    if (stored.training) opened.training = make(std::move(*stored.training), /*is_trained_on=*/true);
    if (stored.held_out) opened.held_out = make(std::move(*stored.held_out), /*is_trained_on=*/false);
  } else if (is_regression) {
    add_regression(opened, context, std::move(stored), config, use.input_type, make);
  } else {
    add_classification(opened, std::move(stored), std::move(classes), make);
  }
  add_notes(opened, context);
  return opened;
}

/// The data flags, with the task that other flags imply.
data::DataOptions options_with_task(const DataConfig& config, const data::InputSpec& trained) {
  data::DataOptions options = config.files;
  if (config.classes || !config.class_names.empty()) options.task = data::Task::classification;
  // Without labels to look at, --targets can only name the outputs of a regression.
  const bool reads_no_labels = options.is_for_prediction || config.is_synthetic();
  const bool is_open = !options.task && (trained.classes == 0 || trained.source == data::InputSpec::Source::foreign);
  if (reads_no_labels && is_open && !options.target_columns.empty() &&
      (trained.classes == 0 || std::ssize(options.target_columns) == trained.classes))
    options.task = data::Task::regression;
  return options;
}

Datasets open_synthetic_images(data::RankGroup& group, const DataConfig& config, const DataUse& use,
                               const data::InputSpec& trained) {
  const models::Blueprint& usual = use.model.usual;
  const image::Size size =
      config.images.size.value_or(trained.size.value_or(image::Size{usual.image.height, usual.image.width}));
  const Shape shape{size.height, size.width,
                    config.images.channels.value_or(trained.channels > 0 ? trained.channels : usual.image.channels)};
  const std::int64_t classes = config.classes.value_or(trained.classes > 0 ? trained.classes : usual.classes);
  // Noise need not be scaled as the weights' data was, but a run on it must resume as it began.
  const data::InputSpec outputs{.origin = trained.origin, .classes = trained.classes, .targets = trained.targets};
  data::OpenContext context(group, options_with_task(config, trained), trained.is_resumed ? trained : outputs);
  context.task = data::stated_task(context.options, trained);
  const bool is_regression = context.task == data::Task::regression;
  if (is_regression) context.resolved_spec.targets = stated_targets(context);
  const auto make = [&](std::int64_t count, Seed::Use purpose) {
    data::Samples samples = data::make_synthetic(count, shape, classes, use.seed.generator(purpose));
    if (is_regression)
      data::give_synthetic_targets(samples, context.resolved_spec.targets, use.seed.generator(purpose));
    return std::optional(std::move(samples));
  };
  Datasets opened = prepare_samples(context, config, use,
                                    {config.files.is_for_training || config.images.measures_normalization
                                         ? make(synthetic_samples, Seed::Use::synthetic_training)
                                         : std::nullopt,
                                     make(use.model.synthetic_held_out, Seed::Use::synthetic_held_out)},
                                    {classes, "the model"});
  if (config.files.is_for_prediction && !is_regression) opened.spec.class_names = trained.class_names;
  return opened;
}

Datasets open_samples(data::RankGroup& group, const DataConfig& config, const DataUse& use, data::InputSpec trained) {
  if (config.is_synthetic() && (!use.model.usual.output.empty() || trained.fields.has_field_targets))
    return open_synthetic_fields(config, use, trained);
  if (config.is_synthetic()) return open_synthetic_images(group, config, use, trained);
  if (!config.class_names.empty()) trained.class_names = data::read_class_names(config.class_names);
  data::OpenContext context(group, options_with_task(config, trained),
                            use.model.maps_fields ? data::Modality::fields : data::Modality::images, trained);
  data::StoredSplits stored = data::open_stored_splits(context, config.images.measures_normalization);
  return prepare_samples(context, config, use, std::move(stored), stated_classes(config, use, trained));
}

}  // namespace

Datasets open_data(data::RankGroup& group, const DataConfig& config, const DataUse& use, data::InputSpec trained) {
  if (config.trainer_samples) return describe_trainer_data(config, use, trained);
  const data::DataOptions& files = config.files;
  if (files.is_for_prediction && files.held_out_split == "none")
    throw InputError("--test-part none leaves nothing to predict. Leave it out, or name the data with it");
  Datasets opened = config.open_own_data       ? open_own_data(config, use)
                    : use.model.reads_tokens() ? open_tokens(group, config, use, trained)
                                               : open_samples(group, config, use, std::move(trained));
  opened.is_for_prediction = files.is_for_prediction;
  return opened;
}

}  // namespace ringfuse::launch
