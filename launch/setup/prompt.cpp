#include <fmt/format.h>

#include <ringfuse/core/error.hpp>
#include <ringfuse/core/io/file.hpp>
#include <ringfuse/launch/output/terminal.hpp>
#include <ringfuse/launch/setup/prompt.hpp>

namespace ringfuse::launch {
namespace {

constexpr std::int64_t default_new_tokens = 256;

std::string read_prompt_file(const std::string& path) {
  constexpr std::size_t max_bytes = 4 << 20;
  constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";
  const std::string text = io::read_start(path, max_bytes + 1);
  if (text.size() > max_bytes)
    throw InputError(fmt::format("{} is larger than the limit of 4 MiB for a prompt. Shorten it", path));
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF"))
    throw InputError(fmt::format("{} is UTF-16. Save it as UTF-8", path));
  return text.substr(text.starts_with(byte_order_mark) ? byte_order_mark.size() : 0);
}

std::vector<std::int32_t> prompt_tokens(const GenerateConfig& config, const SavedLanguageModel& model,
                                        const GenerationSettings& settings) {
  std::vector<std::int32_t> tokens =
      model.encode(config.prompt ? *config.prompt : read_prompt_file(config.prompt_file));
  if (!tokens.empty()) return tokens;
  if (settings.begin_token && *settings.begin_token < model.vocabulary()) return {*settings.begin_token};
  throw InputError(
      "the prompt is empty, and the model has no beginning-of-text token to start from. Give some text, such as a line "
      "break");
}

void check_context(std::int64_t length, std::optional<std::int64_t> new_tokens, std::int64_t context) {
  if (context == 0) return;
  if (length >= context) {
    throw InputError(
        fmt::format("the prompt has {} tokens, which leaves no room in the model's context of {}. Shorten the prompt",
                    length, context));
  }
  if (length + new_tokens.value_or(0) > context) {
    throw InputError(fmt::format(
        "the prompt's {} tokens and --max-new-tokens {} exceed the model's context of {}. Pass --max-new-tokens {} or "
        "less, or shorten the prompt",
        length, *new_tokens, context, context - length));
  }
}

/// Without --max-new-tokens: the folder's limit or else ours, as far as the model reaches.
void choose_default_length(Prompt& prompt, const SavedLanguageModel& model, const GenerationSettings& settings) {
  const std::int64_t length = std::ssize(prompt.tokens);
  const auto set = [&](std::int64_t tokens, std::string_view limit) {
    prompt.max_new_tokens = tokens;
    prompt.limit = limit;
  };
  set(default_new_tokens, "the default of --max-new-tokens");
  if (settings.max_length > 0) set(settings.max_length - length, "the folder's max_length");
  if (settings.max_new_tokens > 0) set(settings.max_new_tokens, "the folder's max_new_tokens");
  if (prompt.max_new_tokens < 1) {
    throw InputError(
        fmt::format("the prompt has {} tokens, but the model's folder sets max_length to {}. Pass "
                    "--max-new-tokens",
                    length, settings.max_length));
  }
  const auto fit = [&](std::int64_t total, std::string_view limit) {
    if (total > length && total - length < prompt.max_new_tokens) set(total - length, limit);
  };
  fit(model.context(), "the context");
  fit(model.trained_positions(), "the --seq-len of training");
}

}  // namespace

Prompt prepare_prompt(const GenerateConfig& config, const SavedLanguageModel& model,
                      const GenerationSettings& settings) {
  Prompt prompt{prompt_tokens(config, model, settings), config.max_new_tokens.value_or(0), "--max-new-tokens"};
  check_context(std::ssize(prompt.tokens), config.max_new_tokens, model.context());
  if (!config.max_new_tokens) choose_default_length(prompt, model, settings);
  const std::int64_t trained = model.trained_positions();
  if (trained > 0 && std::ssize(prompt.tokens) + prompt.max_new_tokens > trained) {
    print_warning(
        fmt::format("the model was trained with --seq-len {0}, so expect worse text past {0} tokens", trained));
  }
  return prompt;
}

}  // namespace ringfuse::launch
