#include <algorithm>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <ringfuse/core/device.hpp>
#include <ringfuse/core/ops/image.hpp>
#include <ringfuse/launch/setup/attention_heads.hpp>
#include <ringfuse/launch/setup/model.hpp>
#include <ringfuse/launch/setup/own_model.hpp>
#include <ringfuse/models/families/family.hpp>

namespace ringfuse::launch {
namespace {

std::string outer_layers(const models::ModelKind& kind, const models::Module& model) {
  const std::string_view base = kind.family != nullptr ? kind.family->base_prefix : "";
  std::vector<std::string> layers;
  for (const NamedParameter& each : model.parameters()) {
    const std::string layer = each.name.substr(0, each.name.find('.', each.name.starts_with(base) ? base.size() : 0));
    if (layers.empty() || layers.back() != layer) layers.push_back(layer);
  }
  return fmt::format("{}", fmt::join(layers, ", "));
}

/// Whether a parameter is in a layer, which may have our name or transformers'.
bool is_in_layer(const models::ModelKind& kind, const models::Module& model, const std::string& parameter,
                 const std::string& layer) {
  if (models::is_within(parameter, layer)) return true;
  const auto is_within = [&](const std::string& name) { return models::is_within(name, layer); };
  return std::ranges::any_of(models::names_of_parameter(kind, model, parameter), is_within);
}

/// The settings of the weights, else the model's defaults, with those that flags give.
std::string choose_model_settings(const ModelConfig& config, const models::ModelSize& found) {
  const bool are_saved = !found.settings.empty();
  const models::ModelSize& source = are_saved ? found : config.kind->usual.size;
  if (source.settings.empty()) return {};
  models::ConfigFile settings = models::settings_of(source);
  const auto apply = [&](std::string_view flag, const char* key, const std::string& value) {
    if (are_saved && settings.json(key) != value) {
      throw InputError(fmt::format("--{0} sets {1} to {2}, but {3} was made with {4}. Leave --{0} out", flag, key,
                                   value, config.init, settings.json(key)));
    }
    settings.set_json(key, value);
  };
  if (config.rope_theta) apply("rope-theta", "rope_theta", models::json_number(*config.rope_theta));
  if (config.unties_embeddings) apply("untie-embeddings", "tie_word_embeddings", "false");
  if (config.new_classifier) settings.erase("pad_token_id");  // It belongs to the old vocabulary.
  return settings.to_line();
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
  const auto is_open = [&](std::int64_t models::ModelSize::*field) {
    return usual.*field > 0 && config.size.*field == 0 && found.*field == 0;
  };
  if (is_open(&models::ModelSize::heads) && usual.width > 0) size.heads = default_heads(*config.kind, size, weights);
  if (is_open(&models::ModelSize::context)) size.context = std::max(size.context, sequence_length.value_or(0));
  if (is_open(&models::ModelSize::kv_heads) && usual.heads >= usual.kv_heads) {
    const std::int64_t group = usual.heads / usual.kv_heads;
    size.kv_heads = size.heads % group == 0 ? size.heads / group : size.heads;
  }
  // Tensor cores need multiples of 8.
  if (is_open(&models::ModelSize::mlp_width) && usual.width > 0 && size.width != usual.width)
    size.mlp_width = divide_up(size.width * usual.mlp_width, 8 * usual.width) * 8;
  size.settings = choose_model_settings(config, found);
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
    if (std::ranges::any_of(model.parameters(), [&](const NamedParameter& each) {
          return is_in_layer(*config.kind, model, each.name, layer);
        }))
      continue;
    throw InputError(fmt::format("{}: {} has no layer {}. Name one of {}, or a sublayer as the weight file names it",
                                 flag, config.kind->name, layer, outer_layers(*config.kind, model)));
  }
  std::size_t frozen = 0;
  for (const NamedParameter& each : model.parameters()) {
    if (std::ranges::any_of(layers, [&](const std::string& layer) {
          return is_in_layer(*config.kind, model, each.name, layer);
        }) != names_frozen)
      continue;
    each.parameter->freeze(compute_type);
    ++frozen;
  }
  if (frozen == model.parameters().size())
    throw InputError("--freeze names every layer, which leaves nothing to train. Leave one out, or use ringfuse eval");
}

}  // namespace ringfuse::launch
