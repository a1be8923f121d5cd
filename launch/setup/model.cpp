#include <algorithm>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <ringfuse/core/device.hpp>
#include <ringfuse/core/ops/image.hpp>
#include <ringfuse/launch/setup/attention_heads.hpp>
#include <ringfuse/launch/setup/model.hpp>
#include <ringfuse/launch/setup/own_model.hpp>
#include <ringfuse/models/transformers_names.hpp>

namespace ringfuse::launch {
namespace {

std::string outer_layers(const models::Module& model) {
  std::vector<std::string> layers;
  for (const NamedParameter& each : model.parameters()) {
    const std::string layer = each.name.substr(0, each.name.find('.'));
    if (layers.empty() || layers.back() != layer) layers.push_back(layer);
  }
  return fmt::format("{}", fmt::join(layers, ", "));
}

/// Whether a parameter is in a layer, which may have our name or transformers'.
bool is_in_layer(const models::ModelKind& kind, const std::string& parameter, const std::string& layer) {
  if (models::is_within(parameter, layer)) return true;
  if (kind.is_gpt2) {
    return models::is_within("transformer." + parameter, layer) ||
           (parameter == "wte.weight" && models::is_within("lm_head.weight", layer));
  }
  if (!kind.is_resnet) return false;
  const std::string theirs = models::to_transformers_resnet_name(parameter);
  return models::is_within(theirs, layer) || models::is_within(theirs, "resnet." + layer);
}

/// A GPU loads cuDNN at its first convolution. One of no images does that now, so that a refusal comes before the run.
void check_convolution_library(Device& device, const models::Model& model) {
  const auto is_filter = [](const models::ModelParameter& each) { return each.layout != models::Layout::same; };
  if (device.kind() == "cpu" || std::ranges::none_of(model.parameters(), is_filter)) return;
  ops::conv2d(Variable(Tensor::empty(device, {0, 1, 1, 1})), Variable(Tensor::empty(device, {1, 1, 1, 1})), {});
}

}  // namespace

models::ModelSize choose_model_size(const ModelConfig& config, std::optional<std::int64_t> sequence_length,
                                    const models::WeightFile* weights) {
  const models::ModelSize& usual = config.kind->usual.size;
  const models::ModelSize found = weights != nullptr ? weights->size() : models::ModelSize();
  models::ModelSize size;
  for (const auto& [name, field] : size_flags) {
    const std::int64_t stated = config.size.*field;
    if (stated > 0 && found.*field > 0 && stated != found.*field) {
      throw InputError(fmt::format("--{0} is {1}, but {2} was made with {3}. Leave --{0} out", name, stated,
                                   config.init, found.*field));
    }
    size.*field = stated > 0 ? stated : found.*field > 0 ? found.*field : usual.*field;
  }
  if (usual.heads > 0 && usual.width > 0 && config.size.heads == 0 && found.heads == 0)
    size.heads = default_heads(*config.kind, size, weights);
  if (usual.context > 0 && config.size.context == 0 && found.context == 0)
    size.context = std::max(size.context, sequence_length.value_or(0));
  return size;
}

std::int64_t choose_sequence_length(const ModelConfig& config, std::optional<std::int64_t> sequence_length,
                                    std::int64_t context, std::int64_t trained) {
  // The positions past those of training have never been learnt.
  const std::int64_t usual = trained > 0 && config.kind->reads_tokens() ? trained : config.kind->recipe.length;
  const std::int64_t length = sequence_length.value_or(context > 0 ? std::min(usual, context) : usual);
  if (context == 0 || length <= context) return length;
  throw InputError(fmt::format("--seq-len is {}, but the model's context is {} tokens. Lower --seq-len{}", length,
                               context, config.init.empty() ? ", or raise --context" : ""));
}

std::unique_ptr<models::Model> build_model(Device& device, const models::ModelKind& kind, const models::Blueprint& plan,
                                           const PrecisionConfig& precision, Seed seed) {
  models::Initializer init(device, seed.generator(Seed::Use::weights));
  std::unique_ptr<models::Model> model =
      kind.is_own ? build_own_model(kind, precision, init, plan) : kind.build(init, plan);
  check_convolution_library(device, *model);
  return model;
}

void freeze_layers(const models::Module& model, const ModelConfig& config, DType compute_type) {
  const bool names_frozen = config.train_only.empty();
  const char* flag = names_frozen ? "--freeze" : "--train-only";
  const std::vector<std::string>& layers = names_frozen ? config.freeze : config.train_only;
  for (const std::string& layer : layers) {
    if (std::ranges::any_of(model.parameters(),
                            [&](const NamedParameter& each) { return is_in_layer(*config.kind, each.name, layer); }))
      continue;
    throw InputError(fmt::format("{}: {} has no layer {}. Name one of {}, or a sublayer as the weight file names it",
                                 flag, config.kind->name, layer, outer_layers(model)));
  }
  std::size_t frozen = 0;
  for (const NamedParameter& each : model.parameters()) {
    if (std::ranges::any_of(layers, [&](const std::string& layer) {
          return is_in_layer(*config.kind, each.name, layer);
        }) != names_frozen)
      continue;
    each.parameter->freeze(compute_type);
    ++frozen;
  }
  if (frozen == model.parameters().size())
    throw InputError("--freeze names every layer, which leaves nothing to train. Leave one out, or use ringfuse eval");
}

}  // namespace ringfuse::launch
