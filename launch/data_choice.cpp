#include <fmt/format.h>

#include <ringfuse/comm/mpi/session.hpp>
#include <ringfuse/core/data/image_choice.hpp>
#include <ringfuse/core/data/own_dataset.hpp>
#include <ringfuse/core/data/synthetic.hpp>
#include <ringfuse/core/data/tokens.hpp>
#include <ringfuse/core/io/text.hpp>
#include <ringfuse/launch/data_choice.hpp>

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

void take_findings(OpenData& opened, const data::Opening& opening) {
  const data::Parts& parts = opening.parts;
  if (parts.training && opening.request.is_for_training &&
      (parts.is_divided || parts.held_out || parts.training->files.size() > 1))
    opened.notes.push_back("training on " + parts.training->describe());
  if (parts.held_out && opened.held_out) opened.notes.push_back("scoring on " + parts.held_out->describe());
  opened.notes.insert(opened.notes.end(), opening.notes.begin(), opening.notes.end());
  opened.warnings.insert(opened.warnings.end(), opening.warnings.begin(), opening.warnings.end());
}

data::StoredImages make_synthetic_images(Job job, const Options& options, std::int64_t classes) {
  const models::ImageSize& usual = options.model->usual.image;
  const image::Size size = options.images.size.value_or(image::Size{usual.height, usual.width});
  const Shape shape{size.height, size.width, options.images.channels.value_or(usual.channels)};
  const auto make = [&](std::int64_t count, SeedUse use) {
    return std::optional(data::make_synthetic(count, shape, classes, options.random_for(use)));
  };
  return {job != Job::eval || options.images.measures_normalization
              ? make(synthetic_samples, SeedUse::synthetic_training)
              : std::nullopt,
          make(options.model->synthetic_held_out, SeedUse::synthetic_held_out)};
}

void settle_classes(OpenData& opened, Job job, data::StoredImages& stored, std::optional<ClassCount> classes) {
  if (classes && !classes->names.empty() && !stored.first().labels.names.empty()) {
    if (job == Job::eval) stored.training.reset();
    for (std::optional<data::Samples>* part : {&stored.training, &stored.held_out}) {
      if (!*part) continue;
      (*part)->labels.adopt(classes->names, (*part)->label_place,
                            fmt::format("which is not among those of {}. Use that run's classes", classes->origin));
    }
  }
  const data::Samples& first = stored.first();
  opened.class_names = first.labels.names;
  const std::int64_t named = std::ssize(opened.class_names);
  if (classes && named > classes->count) {
    throw InputError(fmt::format("the data has {} classes, but there are {} in {}. Use a model with that many", named,
                                 classes->count, classes->origin));
  }
  if (classes && named > 0 && named < classes->count) {
    opened.warnings.push_back(
        fmt::format("the data names {} classes, but there are {} in {}. The names are numbered in "
                    "sorted order, which need not be the model's",
                    named, classes->count, classes->origin));
  }
  if (const data::Samples& all = stored.undivided ? *stored.undivided : first; !classes)
    classes = {count_classes(all.labels, all.label_place), "the training labels (see --classes)"};
  if (classes->count == 1) opened.warnings.emplace_back("the data has only one class, so there is nothing to learn");
  if (stored.training && job != Job::eval)
    check_labels(stored.training->labels, stored.training->label_place, classes->count, classes->origin);
  if (stored.held_out)
    check_labels(stored.held_out->labels, stored.held_out->label_place, classes->count, classes->origin);
  opened.classes = classes->count;
}

OpenData prepare_images(data::Crew& crew, Job job, const Options& options, data::StoredImages stored,
                        const std::optional<ClassCount>& classes) {
  if (stored.first().are_features && !options.model->takes_features) {
    throw InputError(fmt::format("{} has {}, but {} needs images. Use mlp, or pass --sample-shape if they are images",
                                 options.data, stored.first().describe_shape(), options.model->name));
  }
  const models::ImageSize& usual = options.model->usual.image;
  auto [how, warnings] =
      data::choose_preparation(crew, stored, options.reading, options.images, {usual.height, usual.width});
  const data::Samples& first = stored.first();
  OpenData opened{.preparation = how,
                  .is_reshaped = first.shape != Shape{how.size.height, how.size.width, how.channels},
                  .format = first.format,
                  .warnings = warnings};
  const std::string shape = first.are_features
                                ? first.describe_shape()
                                : fmt::format("images of {}x{}x{}", how.channels, how.size.height, how.size.width);
  settle_classes(opened, job, stored, classes);
  opened.description = fmt::format("{} in {} classes", shape, opened.classes);
  if (const auto& names = opened.class_names; names.size() > 1)
    opened.description += fmt::format(" ({} to {})", io::quoted(names.front()), io::quoted(names.back()));
  if (stored.held_out) opened.held_out = data::make_image_dataset(std::move(*stored.held_out), how);
  how.random = options.random_for(SeedUse::augmentation);
  if (stored.training && job != Job::eval) opened.training = data::make_image_dataset(std::move(*stored.training), how);
  return opened;
}

OpenData open_images(data::Crew& crew, Job job, const Options& options, const std::optional<ClassCount>& stated) {
  if (options.data == "synthetic") {
    const ClassCount classes = stated.value_or(ClassCount{options.model->usual.classes, "the model"});
    return prepare_images(crew, job, options, make_synthetic_images(job, options, classes.count), classes);
  }
  const data::Request request = request_for(job, options);
  data::Opening opening(crew, request, data::Modality::images);
  OpenData opened = prepare_images(crew, job, options,
                                   data::open_stored_images(opening, options.images.measures_normalization), stated);
  take_findings(opened, opening);
  return opened;
}

OpenData describe_tokens(data::TokenParts parts, std::int64_t length, std::int64_t vocabulary) {
  return {.training = std::move(parts.training),
          .held_out = std::move(parts.held_out),
          .classes = vocabulary,
          .format = parts.format,
          .description = fmt::format("samples of {} tokens, from a vocabulary of {}", length, vocabulary)};
}

OpenData open_tokens(data::Crew& crew, Job job, const Options& options, const std::optional<ClassCount>& stated,
                     std::int64_t length) {
  const std::int64_t vocabulary = stated ? stated->count : options.model->usual.classes;
  if (options.data == "synthetic") {
    const auto make = [&](std::int64_t size, SeedUse use) {
      return data::make_synthetic_tokens(size, length, vocabulary, options.random_for(use));
    };
    return describe_tokens({job == Job::eval ? nullptr : make(synthetic_samples, SeedUse::synthetic_training),
                            make(options.model->synthetic_held_out, SeedUse::synthetic_held_out), "synthetic"},
                           length, vocabulary);
  }
  const data::Request request = request_for(job, options);
  data::Opening opening(crew, request, data::Modality::tokens);
  data::TokenParts parts = data::open_tokens(opening, length, vocabulary);
  const bool is_text = parts.is_text;
  if (is_text && stated && stated->count != data::byte_vocabulary) {
    throw InputError(fmt::format(
        "{} is text, whose tokens are its 256 byte values, but the vocabulary of {} has {}. That needs token files: "
        "encode the text with the model's tokenizer into train.bin and val.bin, as nanoGPT does, and name their folder",
        options.data, stated->origin, stated->count));
  }
  if (!(job == Job::eval ? parts.held_out : parts.training)) {
    throw InputError(
        fmt::format("{} is too short: it has no {} part with more than the {} tokens of --seq-len. Use more "
                    "{}, or lower that",
                    options.data, job == Job::eval ? "held-out" : "training", length, is_text ? "text" : "tokens"));
  }
  OpenData opened = describe_tokens(std::move(parts), length, is_text ? data::byte_vocabulary : vocabulary);
  take_findings(opened, opening);
  if (opening.parts.held_out && !opened.held_out) {
    opened.warnings.push_back(
        fmt::format("{} is shorter than --seq-len, so it is not scored", opening.parts.held_out->describe()));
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
  return {.classes = form.classes, .format = std::string(own_format), .description = samples, .own_form = form};
}

OpenData open_own(Job job, const Options& options) {
  OwnData own = options.repertoire->program().open_data(options.data);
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

OpenData open_data(data::Crew& crew, Job job, const Options& options, const std::optional<ClassCount>& stated,
                   std::int64_t length) {
  if (options.fed_samples) return describe_own(*options.fed_samples, options);
  if (options.repertoire->has_own_data()) return open_own(job, options);
  return options.model->reads_tokens() ? open_tokens(crew, job, options, stated, length)
                                       : open_images(crew, job, options, stated);
}

}  // namespace ringfuse::launch
