#include <limits>

#include <fmt/format.h>

#include <ringfuse/core/io/text.hpp>
#include <ringfuse/launch/setup/generation_settings.hpp>
#include <ringfuse/models/config_file.hpp>

namespace ringfuse::launch {
namespace {

using models::ConfigFile;

constexpr std::int64_t largest_int32 = std::numeric_limits<std::int32_t>::max();

/// What transformers samples with if a file turns sampling on and has no top_k.
constexpr std::int64_t transformers_top_k = 50;

/// Refuses each of these settings, unless it has one of the values that turn it off.
void require_off(const ConfigFile& file, std::initializer_list<const char*> keys,
                 std::initializer_list<std::string_view> off) {
  for (const char* key : keys) {
    if (file.has(key) && !io::is_among(file.json(key), off))
      file.refuse(key, "which ringfuse does not implement. Remove it there");
  }
}

/// The rest of transformers' GenerationConfig concerns speed, what is returned, or a search that one of these turns on.
void refuse_other_decoding(const ConfigFile& file) {
  require_off(file,
              {"encoder_repetition_penalty", "guidance_scale", "num_beam_groups", "num_beams", "num_return_sequences"},
              {"1", "1.0"});
  require_off(file,
              {"encoder_no_repeat_ngram_size", "min_length", "min_new_tokens", "no_repeat_ngram_size", "penalty_alpha"},
              {"0", "0.0"});
  require_off(
      file,
      {"bad_words_ids", "begin_suppress_tokens", "constraints", "dola_layers", "exponential_decay_length_penalty",
       "force_words_ids", "forced_bos_token_id", "forced_decoder_ids", "forced_eos_token_id", "max_time",
       "sequence_bias", "stop_strings", "suppress_tokens", "token_healing", "watermarking_config"},
      {"false", "[]"});
}

double flag_or_file(std::optional<double> flag, const ConfigFile& file, const char* key, std::string_view expected,
                    bool (*is_allowed)(double)) {
  const double value = flag ? *flag : file.number(key, 1);
  if (!is_allowed(value)) file.refuse(key, fmt::format("but it must be {}. Correct it", expected));
  return value;
}

cpu::Sampling choose_sampling(const ConfigFile& file, const GenerateConfig& config) {
  cpu::Sampling sampling{
      flag_or_file(config.repetition_penalty, file, "repetition_penalty", "above 0", [](double x) { return x > 0; })};
  const bool file_samples = file.flag("do_sample", false);
  if (!file_samples && !config.temperature && !config.top_k && !config.top_p) return sampling;
  sampling.temperature =
      flag_or_file(config.temperature, file, "temperature", "0 or more", [](double x) { return x >= 0; });
  if (sampling.temperature == 0) return sampling;
  require_off(file, {"epsilon_cutoff", "eta_cutoff", "min_p"}, {"0", "0.0"});
  require_off(file, {"typical_p"}, {"1", "1.0"});
  require_off(file, {"top_h"}, {});
  sampling.top_k =
      config.top_k ? *config.top_k : file.integer("top_k", file_samples ? transformers_top_k : 0, 0, largest_int32);
  sampling.top_p = flag_or_file(config.top_p, file, "top_p", "from 0 to 1", [](double x) { return x >= 0 && x <= 1; });
  return sampling;
}

}  // namespace

GenerationSettings read_generation_settings(const SavedLanguageModel& saved, const GenerateConfig& config) {
  const ConfigFile model = saved.weights().config().value_or(ConfigFile());
  const std::optional<ConfigFile> own = ConfigFile::read(saved.folder() / "generation_config.json");
  const ConfigFile file = own.value_or(model);
  refuse_other_decoding(file);
  const auto tokens = [&](const char* key) {
    const ConfigFile& source = file.has(key) ? file : model;
    return source.json(key) == "[]" ? std::vector<std::int64_t>() : source.integers(key, {}, 0, largest_int32);
  };
  GenerationSettings settings{.sampling = choose_sampling(file, config),
                              .max_new_tokens = file.integer("max_new_tokens", 0, 1, largest_int32),
                              .max_length = file.integer("max_length", 0, 1, largest_int32)};
  if (const auto begin = tokens("bos_token_id"); !begin.empty()) settings.begin_token = begin.front();
  if (config.ignores_eos) return settings;
  settings.end_tokens = tokens("eos_token_id");
  if (const auto end = saved.tokenizer_eos(); end && !own && !saved.weights().config()) settings.end_tokens = {*end};
  return settings;
}

}  // namespace ringfuse::launch
