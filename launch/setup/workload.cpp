#include <algorithm>
#include <optional>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <ringfuse/core/device.hpp>
#include <ringfuse/core/io/fingerprint.hpp>
#include <ringfuse/core/ops/image.hpp>
#include <ringfuse/core/version.hpp>
#include <ringfuse/launch/cli/data_flags.hpp>
#include <ringfuse/launch/setup/attention_heads.hpp>
#include <ringfuse/launch/setup/data_report.hpp>
#include <ringfuse/launch/setup/loss.hpp>
#include <ringfuse/launch/setup/rank_group.hpp>
#include <ringfuse/launch/setup/spec_metadata.hpp>
#include <ringfuse/launch/setup/workload.hpp>
#include <ringfuse/models/weights.hpp>

namespace ringfuse::launch {
namespace {

using models::WeightFile;

std::string print_of_data_flags(const Options& options) {
  io::Fingerprint print;
  for (const auto& [name, value] : data_settings(options))
    print.add(std::as_bytes(std::span(value.data(), value.size() + 1)));
  return print.text();
}

/// A run that resumes keeps the input that it began with. Under other flags it is another run, which its folder
/// refuses.
data::InputSpec trained_spec(const Options& options, const WeightFile* weights, const io::Metadata& earlier) {
  if (const auto model = earlier.find("model"); model != earlier.end() && model->second == options.model->name) {
    data::InputSpec spec = spec_in(earlier, fmt::format("the run in {} (a new run needs another --out)", options.out));
    spec.is_resumed = true;
    if (spec.source == data::InputSpec::Source::version_1 || spec.flags == print_of_data_flags(options)) return spec;
  }
  if (weights == nullptr) return {};
  data::InputSpec spec = spec_in(weights->metadata(), options.init);
  spec.classes = options.new_classifier ? 0 : weights->classes();
  if (std::ssize(spec.class_names) > spec.classes) spec.class_names.clear();
  return spec;
}

models::ModelSize choose_size(const Options& options, const WeightFile* weights) {
  const models::ModelSize& usual = options.model->usual.size;
  const models::ModelSize found = weights != nullptr ? weights->size() : models::ModelSize();
  models::ModelSize size;
  for (const auto& [name, field] : size_options) {
    const std::int64_t stated = options.size.*field;
    if (stated > 0 && found.*field > 0 && stated != found.*field) {
      throw InputError(fmt::format("--{0} is {1}, but {2} was made with {3}. Leave --{0} out", name, stated,
                                   options.init, found.*field));
    }
    size.*field = stated > 0 ? stated : found.*field > 0 ? found.*field : usual.*field;
  }
  if (usual.heads > 0 && usual.width > 0 && options.size.heads == 0 && found.heads == 0)
    size.heads = usual_heads(*options.model, size, weights);
  if (usual.context > 0 && options.size.context == 0 && found.context == 0)
    size.context = std::max(size.context, options.sequence_length.value_or(0));
  return size;
}

std::int64_t choose_length(const Options& options, std::int64_t context, std::int64_t trained) {
  // The positions past those of training have never been learnt.
  const std::int64_t usual = trained > 0 && options.model->reads_tokens() ? trained : options.model->recipe.length;
  const std::int64_t length = options.sequence_length.value_or(context > 0 ? std::min(usual, context) : usual);
  if (context == 0 || length <= context) return length;
  throw InputError(fmt::format("--seq-len is {}, but the model's context is {} tokens. Lower it{}", length, context,
                               options.init.empty() ? ", or raise --context" : ""));
}

std::string outer_layers(const models::Module& model) {
  std::vector<std::string> layers;
  for (const NamedParameter& each : model.parameters()) {
    const std::string layer = each.name.substr(0, each.name.find('.'));
    if (layers.empty() || layers.back() != layer) layers.push_back(layer);
  }
  return fmt::format("{}", fmt::join(layers, ", "));
}

void freeze(const models::Module& model, const Options& options) {
  const bool names_frozen = options.train_only.empty();
  const char* flag = names_frozen ? "--freeze" : "--train-only";
  const std::vector<std::string>& layers = names_frozen ? options.freeze : options.train_only;
  for (const std::string& layer : layers) {
    if (std::ranges::any_of(model.parameters(),
                            [&](const NamedParameter& each) { return models::is_within(each.name, layer); }))
      continue;
    throw InputError(fmt::format("{}: {} has no layer {}. Name one of {}, or a part of one as its weight file does",
                                 flag, options.model->name, layer, outer_layers(model)));
  }
  std::size_t frozen = 0;
  for (const NamedParameter& each : model.parameters()) {
    if (std::ranges::any_of(layers, [&](const std::string& layer) { return models::is_within(each.name, layer); }) !=
        names_frozen)
      continue;
    each.parameter->freeze(options.amp);
    ++frozen;
  }
  if (frozen == model.parameters().size())
    throw InputError("--freeze names every layer, which leaves nothing to train. Leave one out, or use ringfuse eval");
}

/// A setting that is at its neutral value is left out, so that a release which adds one still knows older runs.
comm::Settings identify(data::RankGroup& group, Job job, const Options& options, const Workload& workload,
                        const WeightFile* weights) {
  comm::Settings settings{{"command", job == Job::train ? "train" : "eval"},
                          {"--model", std::string(options.model->name)}};
  std::ranges::copy(options.registry->settings(), std::back_inserter(settings));
  const auto note = [&](bool is_set, std::string_view name, const auto& value) {
    if (is_set) settings.emplace_back(fmt::format("--{}", name), fmt::to_string(value));
  };
  note(!options.registry->has_own_data(), "classes", workload.spec.classes);
  note(workload.length > 0, "seq-len", workload.length);
  for (const auto& [name, field] : size_options)
    note(workload.blueprint.size.*field > 0, name, workload.blueprint.size.*field);
  std::ranges::copy(identify_data(group, job, options, workload), std::back_inserter(settings));
  note(true, "init", weights != nullptr ? "fingerprint " + weights->fingerprint() : "none");
  note(options.new_classifier, "new-classifier", true);
  note(true, "amp", name_of(options.amp));
  note(options.opt_level > OptLevel::o1, "opt-level", options.opt_level == OptLevel::o2 ? "O2" : "O3");
  std::vector<std::string> overrides;
  overrides.reserve(options.autocast_overrides.size());
  for (const auto& [op, precision] : options.autocast_overrides) {
    overrides.push_back(fmt::format("{}={}", op_names.at(static_cast<std::size_t>(op)),
                                    precision_names.at(static_cast<std::size_t>(precision))));
  }
  note(!overrides.empty(), "autocast", fmt::format("{}", fmt::join(overrides, ",")));
  note(options.tf32, "tf32", true);
  note(!options.freeze.empty(), "freeze", fmt::format("{}", fmt::join(options.freeze, ",")));
  note(!options.train_only.empty(), "train-only", fmt::format("{}", fmt::join(options.train_only, ",")));
  return settings;
}

models::Blueprint draw_blueprint(const Options& options, const Workload& workload, const models::ModelSize& size) {
  models::Blueprint plan{.classes = workload.spec.classes,
                         .size = size,
                         .dropout = static_cast<float>(options.dropout),
                         .input = workload.own_form.input,
                         .targets = workload.own_form.targets};
  if (const auto& how = workload.preparation) plan.input = {how->size.height, how->size.width, how->channels};
  if (workload.length > 0) plan.input = {workload.length};
  plan.image = plan.input.size() == 3 ? models::ImageSize{plan.input[0], plan.input[1], plan.input[2]}
                                      : models::ImageSize{1, 1, plan.inputs()};
  return plan;
}

/// A GPU loads cuDNN at its first convolution. One of no images does that now, so that a refusal comes before the run.
void check_convolution_library(Device& device, const models::Model& model) {
  const auto is_filter = [](const models::ModelParameter& each) {
    return each.layout == models::Layout::channels_last;
  };
  if (device.kind() == "cpu" || std::ranges::none_of(model.parameters(), is_filter)) return;
  ops::conv2d(Variable(Tensor::empty(device, {0, 1, 1, 1})), Variable(Tensor::empty(device, {1, 1, 1, 1})), {});
}

/// Published classifiers of ImageNet do not say how they normalise, and without that they get much wrong.
void require_normalization(const Options& options, const Workload& workload) {
  constexpr std::int64_t imagenet_classes = 1000;
  const data::InputSpec& spec = workload.spec;
  const auto& statistics = workload.model->statistics();
  if (spec.classes != imagenet_classes || spec.values != data::Request::Values::bytes || statistics.empty() ||
      options.data == "synthetic" || options.images.normalization || !spec.normalization.value().mean.empty())
    return;
  const bool are_trained =
      std::ranges::any_of(statistics[0].statistics->mean.to_floats(), [](float mean) { return mean != 0; });
  if (!are_trained) return;
  throw InputError(
      fmt::format("{} does not say how its images were normalised. Pass --normalize imagenet, as for timm's and "
                  "torchvision's weights; or --mean and --std; or --normalize none",
                  options.init));
}

Workload load_on_this_rank(data::RankGroup& group, Device& device, Job job, const Options& options,
                           const io::Metadata& earlier) {
  const auto weights = options.init.empty() ? nullptr : std::make_unique<WeightFile>(options.init, *options.model);
  const data::InputSpec trained = trained_spec(options, weights.get(), earlier);
  const models::ModelSize size = choose_size(options, weights.get());
  const std::int64_t length = choose_length(options, size.context, trained.length);
  Workload workload{open_data(group, job, options, trained, length), length};
  if (job == Job::train && workload.preparation && workload.spec.classes == 1 && !options.classes &&
      trained.classes == 0) {
    throw InputError(
        fmt::format("{} has only one class, so there is nothing to learn. Check the labels; images need a folder "
                    "for each class",
                    options.data));
  }
  workload.spec.flags = print_of_data_flags(options);
  workload.metadata = to_metadata(workload.spec);
  workload.blueprint = draw_blueprint(options, workload, size);
  workload.identity = identify(group, job, options, workload, weights.get());

  models::Initializer init(device, options.random_for(SeedUse::weights));
  workload.model = options.model->is_own ? build_and_try_out(init, options, workload.blueprint)
                                         : options.model->build(init, workload.blueprint);
  check_convolution_library(device, *workload.model);
  if (weights) {
    workload.summed_colours = weights->load_into(
        *workload.model, options.new_classifier ? WeightFile::Classifier::keep_own : WeightFile::Classifier::load);
    if (size.heads > 0 && options.size.heads + weights->size().heads == 0)
      confirm_heads(device, options, workload, *weights);
    if (job == Job::eval && trained.source == data::InputSpec::Source::foreign)
      require_normalization(options, workload);
  }
  freeze(*workload.model, options);
  workload.uses_tf32 = options.tf32 && device.compute_stream().allow_tf32();
  return workload;
}

/// As in " (depth 2, width 256)"; empty for a model without such options.
std::string describe(const models::ModelSize& size) {
  std::vector<std::string> parts;
  for (const auto& [name, field] : size_options) {
    if (size.*field > 0) parts.push_back(fmt::format("{} {}", name, size.*field));
  }
  return parts.empty() ? "" : fmt::format(" ({})", fmt::join(parts, ", "));
}

std::string plural(std::int64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

}  // namespace

Workload load_workload(comm::World& world, Device& device, Job job, const Options& options,
                       const io::Metadata& earlier) {
  Workload workload;
  world.require_same(data_settings(options));
  with_rank_group(world, options.data,
                  [&](data::RankGroup& group) { workload = load_on_this_rank(group, device, job, options, earlier); });
  return workload;
}

void introduce(Progress& progress, const comm::World& world, const Device& device, const Options& options,
               const Workload& workload) {
  std::int64_t parameters = 0;
  std::int64_t frozen = 0;
  for (const NamedParameter& each : workload.model->parameters()) {
    parameters += each.parameter->value().size();
    if (each.parameter->is_frozen()) frozen += each.parameter->value().size();
  }
  progress.say_unless_quiet(fmt::format("ringfuse {}: {} on {}, device {}", version(), plural(world.size(), "rank"),
                                        plural(world.topology().node_count(), "node"), device.description()));
  introduce_data(progress, options, workload);
  progress.say_unless_quiet(fmt::format(
      "model  {}{}: {} parameters{}{}{}{}, passes in {}{}", options.model->name, describe(workload.blueprint.size),
      parameters, frozen > 0 ? fmt::format(" ({} frozen)", frozen) : "",
      options.init.empty() ? "" : " from " + options.init, options.new_classifier ? " with a new classifier" : "",
      workload.summed_colours ? ", its colour filters summed for grey images" : "", name_of(options.amp),
      workload.uses_tf32 ? " with TF32" : ""));
  if (options.tf32 && !workload.uses_tf32) progress.warn("--tf32 has no effect: it needs a GPU of sm_80 or later");
}

}  // namespace ringfuse::launch
