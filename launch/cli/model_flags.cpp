#include <algorithm>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <ringfuse/core/io/text.hpp>
#include <ringfuse/launch/cli/flags.hpp>
#include <ringfuse/launch/cli/setters.hpp>
#include <ringfuse/models/families/family.hpp>
#include <ringfuse/models/saved_model.hpp>

namespace ringfuse::launch {
namespace {

using namespace setters;  // NOLINT(google-build-using-namespace): the tables below are written in them.

std::vector<std::string_view> model_names(const Registry& registry) {
  std::vector<std::string_view> names;
  for (const models::ModelKind& kind : registry.models()) names.push_back(kind.name);
  return names;
}

}  // namespace

Flag model_name_flag(const Registry& registry, ModelConfig& config, std::string_view remark) {
  return {"model", "NAME",
          fmt::format("{} ({})", fmt::join(model_names(registry), ", "),
                      registry.default_model() != nullptr ? "default: the first" : remark),
          [&](const std::string& value) {
            if (value.find('/') != std::string::npos)
              throw InputError("expected a model's name (a folder of weights goes to --init)");
            config.kind = &registry.models()[parse_choice(value, model_names(registry))];
            config.is_named = true;
          }};
}

FlagGroup model_flags(Command command, ModelConfig& config, DataConfig& data) {
  FlagGroup group{
      "Model (sizes default to those of --init, else to the model's own)",
      {{"classes", "N", "the number of classes (default: from --init, else from the training labels)",
        integer(data.classes, 1, 1'000'000), "vocabulary"},
       {"vocabulary", "N", "a language model's vocabulary size (default: from --init; 256 for text)",
        integer(data.classes, 1, 1'000'000), "classes"},
       {"seq-len", "T", "tokens per sample (default: from --init, else the model's own)",
        integer(data.sequence_length, 1, 1 << 20)},
       tokenizer_flag(data),
       {"depth", "N", "the number of blocks or layers, in a model that has a choice",
        integer(config.size.depth, 1, 1000)},
       {"width", "N", "the hidden size; in a ResNet, the channels of the first stage",
        integer(config.size.width, 1, 1 << 16)},
       {"heads", "N", "a transformer's attention heads (default: as many as keep the model's head size)",
        integer(config.size.heads, 1, 1 << 16)},
       {"context", "N", "the context length of a GPT or a Llama (default: at least --seq-len)",
        integer(config.size.context, 1, 1 << 20)},
       {"kv-heads", "N", "a Llama's key-value heads (default: half of --heads if that is even, else all)",
        integer(config.size.kv_heads, 1, 1 << 16)},
       {"mlp-width", "N", "the intermediate size of a Llama or a ViT (default: in step with --width)",
        integer(config.size.mlp_width, 1, 1 << 20)},
       {"patch-size", "N", "the side of a ViT's patches, in pixels", integer(config.size.patch_size, 1, 1024)},
       {"rope-theta", "X", "the base of a Llama's rotary embedding (default: 10000)",
        number(config.rope_theta, "a number above 1, up to 1e30", [](double x) { return x > 1 && x <= 1e30; })},
       {"untie-embeddings", "", "give a Llama an output layer of its own", toggle(config.unties_embeddings)}}};
  if (command != Command::train) return group;
  group.flags.insert(
      group.flags.end(),
      {{"dropout", "X", "the dropout probability (default: 0)", below_one(config.dropout)},
       {"label-smoothing", "X", "label smoothing of the training loss (default: 0)", below_one(config.label_smoothing)},
       {"sync-bn", "", "compute batch norm's statistics over all ranks, as SyncBatchNorm does",
        toggle(config.sync_batch_norm)}});
  return group;
}

FlagGroup transfer_flags(ModelConfig& config) {
  return {
      "Transfer learning",
      {{"new-classifier", "", "reinitialise the classifier for the data's classes; the other layers come from --init",
        toggle(config.new_classifier)},
       {"freeze", "LAYERS", "do not train these, as in conv1,bn1,layer1", list(config.freeze), "train-only"},
       {"train-only", "LAYERS", "freeze all but these, as in layer4,fc", list(config.train_only), "freeze"}}};
}

void infer_model(const Registry& registry, ModelConfig& config) {
  if (config.kind != nullptr || config.init.empty()) return;
  const std::string name = models::name_of_saved_model(config.init);
  if (name.empty()) {
    throw InputError(fmt::format("--model is missing, and {} does not say which model it is. Choose one of {}",
                                 config.init, fmt::join(model_names(registry), ", ")));
  }
  const auto kind = std::ranges::find(registry.models(), name, &models::ModelKind::name);
  if (kind == registry.models().end()) {
    throw InputError(
        fmt::format("{} holds weights of the model {}, which {} does not have. Use the program that saved them",
                    config.init, io::quoted(name), registry.command()));
  }
  config.kind = &*kind;
}

void prefer_saved_model(const Registry& registry, ModelConfig& config) {
  if (config.kind == nullptr || config.is_named) return;
  const auto kind =
      std::ranges::find(registry.models(), models::name_in_metadata(config.init), &models::ModelKind::name);
  if (kind != registry.models().end()) config.kind = &*kind;
}

void check_model_flags(const Registry& registry, const ModelConfig& config, const DataConfig& data) {
  if (config.kind == nullptr)
    throw InputError(fmt::format("--model is missing. Choose one of {}", fmt::join(model_names(registry), ", ")));
  const models::ModelKind& kind = *config.kind;
  const auto check_applies = [&](std::string_view flag, bool is_given, bool applies) {
    if (is_given && !applies) throw InputError(fmt::format("--{} does not apply to {}. Leave it out", flag, kind.name));
  };
  check_applies("seq-len", data.sequence_length.has_value(), kind.reads_tokens());
  for (const auto& [name, field] : size_flags) check_applies(name, config.size.*field > 0, kind.usual.size.*field > 0);
  const models::ConfigFile settings = models::settings_of(kind.usual.size);
  check_applies("rope-theta", config.rope_theta.has_value(), settings.has("rope_theta"));
  check_applies("untie-embeddings", config.unties_embeddings, settings.has("tie_word_embeddings"));
  check_applies("new-classifier", config.new_classifier, !kind.classifier.empty());
  check_applies("label-smoothing", config.label_smoothing > 0, !kind.loss);
  if (kind.builder_for_file != nullptr && config.init.empty())
    throw InputError(fmt::format("--model {} takes its layers from --init. Name weights, or another model", kind.name));
  if (config.new_classifier && config.init.empty())
    throw InputError("--new-classifier needs --init. Name the weights to start from");
}

}  // namespace ringfuse::launch
