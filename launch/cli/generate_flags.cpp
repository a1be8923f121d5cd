#include <limits>

#include <fmt/format.h>

#include <ringfuse/launch/cli/flags.hpp>
#include <ringfuse/launch/cli/setters.hpp>

namespace ringfuse::launch {
namespace {

using namespace setters;  // NOLINT(google-build-using-namespace): the tables below are written in them.

FlagGroup prompt_flags(RunConfig& run, GenerateConfig& config) {
  return {"Input and output",
          {{"init", "PATH", "a language model: a Hugging Face folder, a run's --out, or a weight file (required)",
            path(run.model.init)},
           {"prompt", "TEXT", "the text to continue; \"\" starts from the beginning-of-text token",
            [&config](const std::string& value) { config.prompt = value; }, "prompt-file", /*takes_flags=*/true},
           {"prompt-file", "FILE", "a file with the text to continue", path(config.prompt_file), "prompt"},
           {"max-new-tokens", "N", "stop after N tokens (default: 256, or what fits the context)",
            integer(config.max_new_tokens, 1)},
           {"ignore-eos", "", "do not stop at the end-of-text token", toggle(config.ignores_eos)},
           {std::string(CommandLine::config_flag), "FILE", "options as lines of name = value; the command line wins"}}};
}

FlagGroup sampling_flags(Seed& seed, GenerateConfig& config) {
  return {"Sampling (the model's generation_config.json overrides these defaults)",
          {{"temperature", "X", "divide the logits by X; 0 is greedy (default: 0, or 1 with --top-k or --top-p)",
            not_negative(config.temperature)},
           {"top-k", "N", "sample from the N likeliest tokens (default: 0, for all)", integer(config.top_k, 0)},
           {"top-p", "X", "then from the fewest tokens whose probabilities add up to X (default: 1)",
            number(config.top_p, "a number above 0, up to 1", [](double x) { return x > 0 && x <= 1; })},
           {"repetition-penalty", "X", "above 1, makes tokens that are already in the text less likely (default: 1)",
            positive(config.repetition_penalty)},
           {"seed", "N", "seeds the sampling (default: 0)",
            integer(seed.value, 0, std::numeric_limits<std::int64_t>::max())}}};
}

}  // namespace

std::vector<FlagGroup> generate_flags(RunConfig& run, GenerateConfig& config) {
  const FlagGroup model{
      "Model (needed only where --init does not say)",
      {model_name_flag(*run.registry, run.model, "default: from --init"),
       tokenizer_flag(run.data),
       {"heads", "N", "a GPT's attention heads (default: from --init)", integer(run.model.size.heads, 1, 1 << 16)}}};
  const FlagGroup compute{
      "Computation",
      {{"amp", "TYPE", "the dtype of the weights and the key-value cache: fp16 (default), bf16 or fp32",
        float_type(run.precision.amp)},
       {"threads", "N", "CPU threads (default: OMP_NUM_THREADS, else the rank's share of its cores)",
        integer(run.device.threads, 1, 1024)}}};
  return {prompt_flags(run, config), sampling_flags(run.seed, config), model, compute,
          rank_flags(run.device, run.comm)};
}

void check_generate_flags(RunConfig& run, GenerateConfig& config) {
  if (run.model.init.empty())
    throw InputError(
        "--init is missing. Name a language model: a Hugging Face folder, a run's --out, or a weight file");
  prefer_saved_model(*run.registry, run.model);
  infer_model(*run.registry, run.model);
  check_model_flags(*run.registry, run.model, run.data);
  if (!run.model.kind->reads_tokens()) {
    throw InputError(fmt::format("{} is not a language model, so it generates no text. To label data, use {} predict",
                                 run.model.kind->name, run.registry->command()));
  }
  if (!config.prompt && config.prompt_file.empty())
    throw InputError("--prompt is missing. Give the text to continue, or name a file with --prompt-file");
}

}  // namespace ringfuse::launch
