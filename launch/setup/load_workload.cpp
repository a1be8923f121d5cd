#include <algorithm>
#include <optional>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <ringfuse/core/device.hpp>
#include <ringfuse/core/io/fingerprint.hpp>
#include <ringfuse/launch/setup/attention_heads.hpp>
#include <ringfuse/launch/setup/data_description.hpp>
#include <ringfuse/launch/setup/load_workload.hpp>
#include <ringfuse/launch/setup/loss.hpp>
#include <ringfuse/launch/setup/memory_advice.hpp>
#include <ringfuse/launch/setup/model.hpp>
#include <ringfuse/launch/setup/own_flags.hpp>
#include <ringfuse/launch/setup/own_model.hpp>
#include <ringfuse/launch/setup/pretrained.hpp>
#include <ringfuse/launch/setup/rank_group.hpp>
#include <ringfuse/launch/setup/sharding.hpp>
#include <ringfuse/launch/setup/spec_metadata.hpp>
#include <ringfuse/launch/setup/transformers_files.hpp>
#include <ringfuse/models/families/family.hpp>
#include <ringfuse/models/skip_init.hpp>
#include <ringfuse/models/weights.hpp>

namespace ringfuse::launch {
namespace {

using models::WeightFile;

std::string fingerprint_of_flags(const comm::Settings& flags) {
  io::Fingerprint fingerprint;
  for (const auto& [name, value] : flags) fingerprint.add(std::as_bytes(std::span(value.data(), value.size() + 1)));
  return fingerprint.text();
}

/// The input specification of the run that is resumed, else that of --init. Under other data flags it is not the same
/// run, and opening --out will say so.
data::InputSpec trained_spec(const RunConfig& config, const WeightFile* weights, const io::Metadata& resumed,
                             const std::string& data_flags) {
  if (const auto model = resumed.find("model"); model != resumed.end() && model->second == config.model.kind->name) {
    data::InputSpec spec =
        spec_in(resumed, fmt::format("the run in {} (a new run needs another --out)", config.output.folder));
    spec.is_resumed = true;
    if (spec.source == data::InputSpec::Source::version_1 || spec.flags == data_flags) return spec;
  }
  if (weights == nullptr) return {};
  data::InputSpec spec = spec_in(weights->metadata(), config.model.init);
  if (config.model.new_classifier) {
    spec.targets = {};
    spec.fields.targets.clear();
    spec.fields.has_field_targets = false;
  }
  spec.classes = config.model.new_classifier || spec.targets.count() > 0 ? 0 : weights->classes();
  if (std::ssize(spec.class_names) > spec.classes) spec.class_names.clear();
  add_pretrained_spec(*weights, config.model, config.data, spec);
  return spec;
}

/// A setting that is at its neutral value is left out, so that a release which adds one still knows older runs.
comm::Settings identify(data::RankGroup& group, const RunConfig& config, const Workload& workload,
                        const WeightFile* weights) {
  const PrecisionConfig& precision = config.precision;
  comm::Settings settings{{"command", config.data.files.is_for_training     ? "train"
                                      : config.data.files.is_for_prediction ? "predict"
                                                                            : "eval"},
                          {"--model", std::string(workload.kind->name)}};
  std::ranges::copy(config.registry->own_flag_values(), std::back_inserter(settings));
  const auto note = [&](bool is_set, std::string_view name, const auto& value) {
    if (is_set) settings.emplace_back(fmt::format("--{}", name), fmt::to_string(value));
  };
  note(!config.registry->has_own_data() && workload.data.spec.classes > 0, "classes", workload.data.spec.classes);
  note(!workload.data.spec.tokenizer.empty(), "tokenizer", "fingerprint " + workload.data.spec.tokenizer);
  note(workload.sequence_length > 0, "seq-len", workload.sequence_length);
  for (const auto& [name, field] : size_flags)
    note(workload.blueprint.size.*field > 0, name, workload.blueprint.size.*field);
  std::ranges::copy(identify_data(group, config.data, workload.data), std::back_inserter(settings));
  note(true, "init", weights != nullptr ? "fingerprint " + weights->fingerprint() : "none");
  note(config.model.new_classifier, "new-classifier", true);
  for (const auto& [key, value] : loss_metadata(workload.regression_loss))
    note(true, key == "loss" ? key : "huber-delta", value);
  note(true, "amp", name_of(precision.compute_type()));
  note(precision.opt_level > OptLevel::o1, "opt-level", precision.opt_level == OptLevel::o2 ? "O2" : "O3");
  std::vector<std::string> overrides;
  overrides.reserve(precision.autocast_overrides.size());
  for (const auto& [op, rule] : precision.autocast_overrides) {
    overrides.push_back(fmt::format("{}={}", op_names.at(static_cast<std::size_t>(op)),
                                    precision_names.at(static_cast<std::size_t>(rule))));
  }
  note(!overrides.empty(), "autocast", fmt::format("{}", fmt::join(overrides, ",")));
  note(precision.tf32, "tf32", true);
  note(!config.model.freeze.empty(), "freeze", fmt::format("{}", fmt::join(config.model.freeze, ",")));
  note(!config.model.train_only.empty(), "train-only", fmt::format("{}", fmt::join(config.model.train_only, ",")));
  return settings;
}

models::Blueprint make_blueprint(const Workload& workload, const models::ModelSize& size, double dropout) {
  const Datasets& data = workload.data;
  models::Blueprint plan{.classes = data.spec.classes,
                         .size = size,
                         .dropout = static_cast<float>(dropout),
                         .input = data.own_form.input,
                         .targets = data.spec.targets.count(),
                         .output = data.spec.fields.output()};
  if (!plan.output.empty()) plan.targets = element_count(plan.output);
  if (data.spec.fields.has_field_inputs) plan.input = data::stacked_shape(data.spec.fields.inputs);
  if (const auto& images = data.preparation) plan.input = {images->size.height, images->size.width, images->channels};
  if (workload.sequence_length > 0) plan.input = {workload.sequence_length};
  plan.image = plan.input.size() == 3 ? models::ImageSize{plan.input[0], plan.input[1], plan.input[2]}
                                      : models::ImageSize{1, 1, plan.inputs()};
  return plan;
}

void check_labels(const RunConfig& config, const Datasets& data, const data::InputSpec& trained) {
  if (data.spec.targets.count() > 0 && config.model.label_smoothing > 0)
    throw InputError("--label-smoothing is for classes, but the data has targets. Leave it out");
  if (config.data.files.is_for_training && (data.preparation || data.reads_fields) && data.spec.classes == 1 &&
      !config.data.classes && trained.classes == 0) {
    throw InputError(fmt::format(
        "{} has only one class, so there is nothing to learn. Check the labels; images need a folder for each class",
        config.data.files.path));
  }
}

/// Published ImageNet classifiers do not record their normalisation, and without it they get much wrong.
void require_normalization(const DataConfig& config, const Workload& workload, const std::string& init) {
  constexpr std::int64_t imagenet_classes = 1000;
  const data::InputSpec& spec = workload.data.spec;
  const auto& statistics = workload.model->statistics();
  if (spec.classes != imagenet_classes || spec.values != data::DataOptions::Values::bytes || statistics.empty() ||
      config.is_synthetic() || config.images.normalization || !spec.normalization.value().mean.empty())
    return;
  const bool are_trained =
      std::ranges::any_of(statistics[0].statistics->mean.to_floats(), [](float mean) { return mean != 0; });
  if (!are_trained) return;
  throw InputError(
      fmt::format("{} does not say how its images were normalised. Pass --normalize imagenet, as for timm's and "
                  "torchvision's weights; or --mean and --std; or --normalize none",
                  init));
}

void load_weights(Device& device, const RunConfig& config, const WeightFile& weights, const data::InputSpec& trained,
                  Workload& workload) {
  const ModelConfig& model = config.model;
  workload.summed_colours = weights.load_into(
      *workload.model, model.new_classifier ? WeightFile::Classifier::keep_own : WeightFile::Classifier::load);
  const data::Dataset* samples = workload.data.training ? workload.data.training.get() : workload.data.held_out.get();
  if (workload.blueprint.size.heads > 0 && model.size.heads + weights.size().heads == 0 && samples != nullptr)
    check_heads(device, model, workload.blueprint, weights, *samples, config.data.is_synthetic());
  if (!config.data.files.is_for_training && trained.source == data::InputSpec::Source::foreign &&
      !trained.normalization)
    require_normalization(config.data, workload, model.init);
}

/// Decides whether --out becomes a Hugging Face folder.
void choose_model_files(const ModelConfig& model, const WeightFile* weights, Workload& workload) {
  workload.model_files = transformers_files(model, weights, workload.blueprint, workload.data);
  if (!workload.model_files.empty()) workload.metadata[models::library_key] = models::transformers_library;
  workload.metadata.merge(models::config_metadata(*model.kind, workload.blueprint));
  std::ranges::copy(workload.data.tokenizer_files, std::back_inserter(workload.model_files));
}

void plan_loss_of(const RunConfig& config, int ranks, Workload& workload) {
  const models::ModelKind& kind = *workload.kind;
  const LossPlan& plan = workload.loss_plan =
      plan_own_loss(kind, config.precision, *workload.model, workload.blueprint);
  if (plan.communicates() && plan.output.empty() && (ranks > 1 || config.loop.accumulate > 1)) {
    throw InputError(fmt::format(
        "the loss of {} needs the whole batch, which cannot be put together from parts. Have the model return all that "
        "the loss reads as one tensor, with the samples first",
        kind.name));
  }
  const auto misses_targets = [](const auto& split) { return split && split->layout().has_missing_targets; };
  if (misses_targets(workload.data.training) || misses_targets(workload.data.held_out))
    require_masked_targets(workload);
  workload.notes.push_back(fmt::format("its loss is {}", plan.describe()));
}

/// Builds the model that `weights`, which may be null, are about to be loaded into.
void add_model(const data::RankGroup& group, Device& device, const RunConfig& config, const WeightFile* weights,
               Workload& workload) {
  models::ModelKind kind = *config.model.kind;
  kind.build = workload.build;
  if (config.memory.stage_on(group.size()) > 0)
    workload.shards = shard_model(device, config, kind, workload.blueprint, group.rank(), group.size());
  // Drawing GPT-2's random weights takes longer than reading them. A program's own model may draw other tensors too.
  std::optional<models::SkipInit> skip_init;
  if (weights != nullptr && !config.model.new_classifier && !kind.is_own) skip_init.emplace();
  workload.model = build_model(device, kind, workload.blueprint, config.precision, config.seed);
}

std::unique_ptr<WeightFile> open_init(const ModelConfig& model) {
  return model.init.empty() ? nullptr : std::make_unique<WeightFile>(model.init, *model.kind);
}

/// Everything up to the blueprint. Sets `trained` to the input specification that the weights bring.
Workload outline(data::RankGroup& group, const RunConfig& config, const WeightFile* weights,
                 const io::Metadata& resumed, data::InputSpec& trained) {
  const models::ModelKind& kind = *config.model.kind;
  const std::string data_flags = fingerprint_of_flags(data_settings(config.data, kind.name));
  trained = trained_spec(config, weights, resumed, data_flags);
  const models::ModelSize size = choose_model_size(config.model, config.data.sequence_length, weights);
  const std::int64_t length =
      choose_sequence_length(config.model, config.data.sequence_length, size.context, trained.length);

  Workload workload{open_data(group, config.data,
                              {kind, config.precision.input_type(), length, config.seed, config.model.init}, trained),
                    length, &kind};
  check_labels(config, workload.data, trained);
  workload.data.spec.flags = data_flags;
  workload.metadata = to_metadata(workload.data.spec);
  workload.regression_loss =
      choose_regression_loss(config.loss, kind, workload.data.spec.targets,
                             weights && !config.model.new_classifier ? weights->metadata() : io::Metadata());
  workload.metadata.merge(loss_metadata(workload.regression_loss));
  workload.metadata.merge(own_flags_metadata(*config.registry));
  if (weights && !config.data.files.is_for_training)
    warn_of_other_own_flags(*config.registry, weights->metadata(), config.model.init, workload.data.warnings);
  workload.blueprint = make_blueprint(workload, size, config.model.dropout);
  const bool has_layers_of_file = weights != nullptr && kind.builder_for_file != nullptr;
  workload.build = has_layers_of_file ? kind.builder_for_file(weights->shapes()) : kind.build;
  return workload;
}

Workload load_on_this_rank(data::RankGroup& group, int local_ranks, Device& device, const RunConfig& config,
                           const io::Metadata& resumed) {
  const models::ModelKind& kind = *config.model.kind;
  const std::unique_ptr<WeightFile> weights = open_init(config.model);
  data::InputSpec trained;
  Workload workload = outline(group, config, weights.get(), resumed, trained);
  if (config.memory.zero > 0) workload.blueprint.shards = group.size();
  if (config.data.files.is_for_training) choose_model_files(config.model, weights.get(), workload);
  if (weights) {
    workload.notes =
        pretrained_notes(*weights, config.model, config.data.files.is_for_training, trained, workload.data.spec);
  }
  workload.identity = identify(group, config, workload, weights.get());

  if (config.data.files.is_for_training) watch_memory(device, config, workload, group.size(), local_ranks);
  add_model(group, device, config, weights.get(), workload);
  const auto load = [&] { load_weights(device, config, *weights, trained, workload); };
  if (weights) workload.shards ? workload.shards->load(load) : load();
  freeze_layers(*workload.model, config.model, config.precision.compute_type());
  if (kind.loss && !config.data.files.is_for_prediction) plan_loss_of(config, group.size(), workload);
  workload.uses_tf32 = config.precision.tf32 && device.compute_stream().allow_tf32();
  return workload;
}

}  // namespace

Workload load_workload(comm::World& world, Device& device, const RunConfig& config, const io::Metadata& resumed) {
  Workload workload;
  world.require_same(data_settings(config.data, config.model.kind->name));
  world.require_same(
      {{"--zero", fmt::to_string(config.memory.zero)}, {"--recompute", fmt::to_string(config.memory.recomputes)}});
  with_rank_group(world, config.data.files.path, [&](data::RankGroup& group) {
    workload = load_on_this_rank(group, static_cast<int>(world.local_ranks().size()), device, config, resumed);
  });
  if (workload.kind->loss) world.require_same({{"the loss", std::string(workload.loss_plan.describe())}});
  return workload;
}

Workload outline_workload(const RunConfig& config) {
  data::RankGroup alone;
  data::InputSpec trained;
  return outline(alone, config, open_init(config.model).get(), {}, trained);
}

}  // namespace ringfuse::launch
