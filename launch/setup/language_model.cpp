#include <algorithm>

#include <fmt/format.h>

#include <ringfuse/launch/output/terminal.hpp>
#include <ringfuse/launch/setup/language_model.hpp>
#include <ringfuse/launch/setup/model.hpp>
#include <ringfuse/launch/setup/spec_metadata.hpp>
#include <ringfuse/launch/setup/tokenizer.hpp>
#include <ringfuse/models/skip_init.hpp>

namespace ringfuse::launch {
namespace {

/// No tensor's shape shows the head count, and there is no data to try the default on. Only GPT-2 as it was published
/// can be told by its sizes.
void require_known_heads(const ModelConfig& config, const models::Blueprint& plan, const models::WeightFile& weights) {
  if (config.kind->is_own || plan.size.heads == 0 || config.size.heads > 0 || weights.size().heads > 0) return;
  const models::Blueprint published = models::gpt2().usual;
  if (plan.classes == published.classes && plan.size.width == published.size.width) return;
  throw InputError(fmt::format(
      "{} does not say how many attention heads it has, and its text depends on that. Pass --heads", config.init));
}

models::Blueprint plan_of_weights(const ModelConfig& config, const models::WeightFile& weights,
                                  const data::InputSpec& spec) {
  models::Blueprint plan{.classes = weights.classes() > 0 ? weights.classes() : config.kind->usual.classes,
                         .size = choose_model_size(config, std::nullopt, &weights)};
  plan.input = {choose_sequence_length(config, std::nullopt, plan.size.context, spec.length)};
  plan.image = {1, 1, plan.inputs()};
  require_known_heads(config, plan, weights);
  return plan;
}

}  // namespace

SavedLanguageModel::SavedLanguageModel(const RunConfig& config)
    : config_(config),
      weights_(config.model.init, *config.model.kind),
      spec_(spec_in(weights_.metadata(), config.model.init)),
      plan_(plan_of_weights(config.model, weights_, spec_)),
      tokenizer_(load_tokenizer(config.data, config.model.init, spec_, plan_.classes)) {}

std::int64_t SavedLanguageModel::context() const {
  // A program's model may have sized itself by the length in its plan.
  return plan_.size.context == 0 && config_.model.kind->is_own ? trained_length() : plan_.size.context;
}

std::int64_t SavedLanguageModel::trained_positions() const {
  // A model with a tokenizer may have been tuned from published weights, which know all positions.
  return !tokenizer_ && spec_.length < context() ? spec_.length : 0;
}

std::vector<std::int32_t> SavedLanguageModel::encode(std::string_view text) const {
  if (!tokenizer_) {
    std::vector<std::int32_t> tokens(text.size());
    std::ranges::transform(text, tokens.begin(), [](char byte) { return static_cast<unsigned char>(byte); });
    return tokens;
  }
  std::vector<std::int32_t> tokens = tokenizer_->encode_prompt(text);
  if (const std::int64_t dropped = tokenizer_->count_dropped_bytes(text); dropped > 0)
    print_warning(fmt::format("the tokenizer has no token for {} bytes of the prompt, which are left out", dropped));
  return tokens;
}

std::filesystem::path SavedLanguageModel::folder() const { return folder_of_init(config_.model.init); }

std::string SavedLanguageModel::bytes_of(std::int32_t token) const {
  return tokenizer_ ? std::string(tokenizer_->bytes_of(token)) : std::string(1, static_cast<char>(token));
}

std::unique_ptr<models::Model> SavedLanguageModel::load(Device& device) const {
  const models::ModelKind& kind = *config_.model.kind;
  const DType type = config_.precision.compute_type();
  // A program's model runs its usual forward pass, and may keep random tensors that are no parameters.
  std::optional<models::SkipInit> skip_init;
  if (!kind.is_own) skip_init.emplace(type);
  std::unique_ptr<models::Model> model = build_model(device, kind, plan_, config_.precision, config_.seed);
  weights_.load_into(*model);
  if (kind.is_own) {
    for (const NamedParameter& each : model->parameters()) each.parameter->freeze(type);
  }
  return model;
}

}  // namespace ringfuse::launch
