#include <cmath>

#include <fmt/format.h>

#include <ringfuse/comm/backends/mpi/session.hpp>
#include <ringfuse/core/data/datasets/classes.hpp>
#include <ringfuse/core/data/datasets/image_shape.hpp>
#include <ringfuse/core/data/datasets/own_dataset.hpp>
#include <ringfuse/core/data/datasets/token_dataset.hpp>
#include <ringfuse/core/data/datasets/value_scale.hpp>
#include <ringfuse/core/data/formats/synthetic.hpp>
#include <ringfuse/core/io/text.hpp>
#include <ringfuse/launch/setup/data.hpp>

namespace ringfuse::launch {
namespace {

constexpr std::int64_t synthetic_samples = 65536;

data::Request request_for(Job job, const Options& options) {
  data::Request request = options.reading;
  request.path = options.data;
  request.is_for_training = job != Job::eval;
  request.pipe_patience = options.stall_timeout.value_or(comm::mpi::SessionOptions().stall_timeout);
  return request;
}

void take_findings(OpenData& opened, const data::OpenContext& context) {
  const data::Splits& parts = context.splits;
  if (parts.training && context.request.is_for_training &&
      (parts.is_divided || parts.held_out || parts.training->files.size() > 1))
    opened.notes.push_back("training on " + parts.training->describe());
  if (parts.held_out && opened.held_out) opened.notes.push_back("scoring on " + parts.held_out->describe());
  opened.notes.insert(opened.notes.end(), context.notes.begin(), context.notes.end());
  opened.warnings.insert(opened.warnings.end(), context.warnings.begin(), context.warnings.end());
  if (context.scores_training_samples) opened.scored_kind = "training";
}

data::Classes stated_classes(Job job, const Options& options, const data::InputSpec& trained) {
  data::Classes classes{.count = options.classes.value_or(trained.classes), .names = trained.class_names};
  classes.are_listed = !options.class_names.empty();
  if (trained.classes > 0) classes.weights = trained.source;
  classes.origin = options.classes && options.classes != trained.classes
                       ? options.model->reads_tokens() ? "--vocabulary" : "--classes"
                   : !options.class_names.empty() && trained.classes == 0 ? options.class_names
                   : job == Job::train && trained.classes > 0 && !trained.is_resumed
                       ? trained.origin + " (see --new-classifier)"
                       : trained.origin;
  return classes;
}

double entropy_of(const std::vector<std::int32_t>& labels, std::int64_t classes) {
  std::vector<double> shares(classes);
  for (const std::int32_t label : labels) shares[label] += 1 / static_cast<double>(labels.size());
  double entropy = 0;
  for (const double share : shares) entropy -= share > 0 ? share * std::log(share) : 0;
  return entropy;
}

OpenData prepare_images(data::OpenContext& context, Job job, const Options& options, data::StoredSplits stored,
                        data::Classes classes) {
  classes = data::settle_classes(stored, std::move(classes), job != Job::eval);
  data::take_out_holdout(context, stored);
  const models::ModelKind& model = *options.model;
  data::Preparation how = data::choose_shape(context, stored, options.images,
                                             {std::string(model.name),
                                              {model.usual.image.height, model.usual.image.width},
                                              model.takes_features,
                                              options.image_type()});
  data::choose_scale(context, stored, options.images, how);

  const data::Samples& first = stored.first();
  OpenData opened{.spec = context.fitted,
                  .follows = context.trained.size && !context.trained.is_resumed ? context.trained.origin : "",
                  .preparation = how,
                  .is_reshaped = first.shape != Shape{how.size.height, how.size.width, how.channels},
                  .format = first.format};
  opened.description = first.are_features
                           ? first.describe_shape()
                           : fmt::format("images of {}x{}x{}", how.channels, how.size.height, how.size.width);
  opened.description += fmt::format(" in {} classes", classes.count);
  if (classes.names.size() > 1)
    opened.description +=
        fmt::format(" ({} to {})", io::quoted(classes.names.front()), io::quoted(classes.names.back()));
  if (opened.is_reshaped && !first.shape.empty()) opened.notes.push_back("made from " + first.describe_shape());
  opened.spec.classes = classes.count;
  opened.spec.class_names = std::move(classes.names);
  if (job != Job::eval) opened.chance_loss = entropy_of(first.labels.numbers, classes.count);
  if (stored.held_out) opened.held_out = data::make_image_dataset(std::move(*stored.held_out), how);
  how.random = options.random_for(SeedUse::augmentation);
  if (stored.training && job != Job::eval) opened.training = data::make_image_dataset(std::move(*stored.training), how);
  take_findings(opened, context);
  return opened;
}

OpenData open_synthetic_images(data::RankGroup& group, Job job, const Options& options,
                               const data::InputSpec& trained) {
  const models::Blueprint& usual = options.model->usual;
  const image::Size size =
      options.images.size.value_or(trained.size.value_or(image::Size{usual.image.height, usual.image.width}));
  const Shape shape{size.height, size.width,
                    options.images.channels.value_or(trained.channels > 0 ? trained.channels : usual.image.channels)};
  const std::int64_t classes = options.classes.value_or(trained.classes > 0 ? trained.classes : usual.classes);
  const auto make = [&](std::int64_t count, SeedUse use) {
    return std::optional(data::make_synthetic(count, shape, classes, options.random_for(use)));
  };
  // Noise has no scale to keep to, but a run on it must resume as it began.
  data::OpenContext context(group, request_for(job, options), trained.is_resumed ? trained : data::InputSpec());
  return prepare_images(
      context, job, options,
      {job != Job::eval || options.images.measures_normalization ? make(synthetic_samples, SeedUse::synthetic_training)
                                                                 : std::nullopt,
       make(options.model->synthetic_held_out, SeedUse::synthetic_held_out)},
      {classes, "the model"});
}

OpenData open_images(data::RankGroup& group, Job job, const Options& options, data::InputSpec trained) {
  if (options.data == "synthetic") return open_synthetic_images(group, job, options, trained);
  if (!options.class_names.empty()) trained.class_names = data::read_class_names(options.class_names);
  data::OpenContext context(group, request_for(job, options), data::Modality::images, trained);
  data::StoredSplits stored = data::open_stored_splits(context, options.images.measures_normalization);
  return prepare_images(context, job, options, std::move(stored), stated_classes(job, options, trained));
}

OpenData describe_tokens(data::TokenSplits parts, std::int64_t length, std::int64_t vocabulary) {
  return {.training = std::move(parts.training),
          .held_out = std::move(parts.held_out),
          .spec = {.classes = vocabulary, .length = length},
          .chance_loss = std::log(vocabulary),
          .format = parts.format,
          .description = fmt::format("samples of {} tokens, from a vocabulary of {}", length, vocabulary)};
}

OpenData open_tokens(data::RankGroup& group, Job job, const Options& options, const data::InputSpec& trained,
                     std::int64_t length) {
  const data::Classes stated = stated_classes(job, options, trained);
  const std::int64_t vocabulary = stated.count > 0 ? stated.count : options.model->usual.classes;
  if (options.data == "synthetic") {
    const auto make = [&](std::int64_t size, SeedUse use) {
      return data::make_synthetic_tokens(size, length, vocabulary, options.random_for(use));
    };
    return describe_tokens({job == Job::eval ? nullptr : make(synthetic_samples, SeedUse::synthetic_training),
                            make(options.model->synthetic_held_out, SeedUse::synthetic_held_out), "synthetic"},
                           length, vocabulary);
  }
  data::OpenContext context(group, request_for(job, options), data::Modality::tokens, trained);
  data::TokenSplits parts = data::open_tokens(context, length, vocabulary);
  const bool is_text = parts.is_text;
  if (is_text && stated.count > 0 && stated.count != data::byte_vocabulary) {
    throw InputError(fmt::format(
        "{} is text, whose tokens are its 256 byte values, but the vocabulary of {} has {}. That needs token files: "
        "encode the text with the model's tokenizer into train.bin and val.bin, as nanoGPT does, and name their folder",
        options.data, stated.origin, stated.count));
  }
  if (!(job == Job::eval ? parts.held_out : parts.training)) {
    throw InputError(
        fmt::format("{} is too short: it has no {} part with more than the {} tokens of --seq-len. Use more "
                    "{}, or lower that",
                    options.data, job == Job::eval ? "held-out" : "training", length, is_text ? "text" : "tokens"));
  }
  OpenData opened = describe_tokens(std::move(parts), length, is_text ? data::byte_vocabulary : vocabulary);
  opened.spec.split = context.fitted.split;
  take_findings(opened, context);
  if (context.splits.held_out && !opened.held_out) {
    opened.warnings.push_back(
        fmt::format("{} is shorter than --seq-len, so it is not scored", context.splits.held_out->describe()));
  }
  return opened;
}

OpenData describe_own(const SampleForm& form, const Options& options) {
  data::check_form(form);
  const std::string samples =
      fmt::format("samples of {} {}", to_string(form.input),
                  form.classes > 0 ? fmt::format("in {} classes", form.classes)
                                   : fmt::format("with {} target{}", form.targets, form.targets == 1 ? "" : "s"));
  if (form.input.size() != 3 && !options.model->takes_features) {
    throw InputError(fmt::format("the program has {}, but {} needs images of [height, width, channels]. Use mlp",
                                 samples, options.model->name));
  }
  if (form.targets > 0 && options.label_smoothing > 0)
    throw InputError("--label-smoothing is for classes, but the data has targets. Leave it out");
  return {
      .spec = {.classes = form.classes}, .format = std::string(own_format), .description = samples, .own_form = form};
}

OpenData open_own(Job job, const Options& options) {
  OwnData own = options.registry->program().open_data(options.data);
  if (job == Job::eval && !own.held_out)
    throw InputError("the program has no held-out data to score. Have its `open_data` give some");
  OpenData opened = describe_own(job == Job::eval ? own.held_out->form : own.training.form, options);
  if (own.held_out && own.held_out->form != opened.own_form) {
    throw InputError(fmt::format("the program trains on {}, but holds out {}. Give both one form", opened.description,
                                 describe_own(own.held_out->form, options).description));
  }
  if (own.held_out)
    opened.held_out = data::make_own_dataset(std::move(*own.held_out), "held-out", options.image_type(), Random(0));
  if (job == Job::eval) return opened;
  opened.training = data::make_own_dataset(std::move(own.training), "training", options.image_type(),
                                           options.random_for(SeedUse::augmentation));
  return opened;
}

}  // namespace

OpenData open_data(data::RankGroup& group, Job job, const Options& options, data::InputSpec trained,
                   std::int64_t length) {
  if (options.fed_samples) return describe_own(*options.fed_samples, options);
  if (options.registry->has_own_data()) return open_own(job, options);
  return options.model->reads_tokens() ? open_tokens(group, job, options, trained, length)
                                       : open_images(group, job, options, std::move(trained));
}

}  // namespace ringfuse::launch
