#include <algorithm>
#include <cmath>
#include <numbers>

#include <fmt/format.h>

#include <ringfuse/core/io/file_range.hpp>
#include <ringfuse/core/io/text.hpp>
#include <ringfuse/models/families/checks.hpp>
#include <ringfuse/models/families/rope.hpp>

// Each scaling divides some of the frequencies by its factor, and keeps the others.

namespace ringfuse::models {
namespace {

constexpr const char* original_context_key = "original_max_position_embeddings";
constexpr double full_turn = 2 * std::numbers::pi;

double required_rope_setting(const ConfigFile& scaling, const char* key) {
  if (!scaling.has(key)) io::reject(scaling.name(), fmt::format("has no {}, which its rope_type needs. Add it", key));
  return positive_setting(scaling, key, 1);
}

/// In Python, 0 selects the default as None does.
double yarn_setting(const ConfigFile& scaling, const char* key, double absent) {
  return scaling.number(key, 0) == 0 ? absent : positive_setting(scaling, key, absent);
}

double yarn_attention_factor(const ConfigFile& scaling) {
  const double stretch = std::log(std::max(required_rope_setting(scaling, "factor"), 1.0));
  const auto gain = [&](double weight) { return 1 + weight * stretch / 10; };
  const double above = yarn_setting(scaling, "mscale", 0);
  const double below = yarn_setting(scaling, "mscale_all_dim", 0);
  return positive_setting(scaling, "attention_factor", above > 0 && below > 0 ? gain(above) / gain(below) : gain(1));
}

/// For each frequency, how far it is divided by the factor: from 0 for not at all to 1 for fully.
std::vector<double> llama3_shares(const ConfigFile& scaling, const std::vector<double>& frequencies) {
  const double few = required_rope_setting(scaling, "low_freq_factor");
  const double many = required_rope_setting(scaling, "high_freq_factor");
  if (many < few) scaling.refuse("high_freq_factor", "which is below its low_freq_factor. Correct it");
  std::vector<double> shares(frequencies.size());
  std::ranges::transform(frequencies, shares.begin(), [&](double frequency) {
    const double turns = scaling.number(original_context_key, 1) * frequency / full_turn;
    return turns >= many ? 0 : turns <= few ? 1 : (many - turns) / (many - few);
  });
  return shares;
}

std::vector<double> yarn_shares(const ConfigFile& scaling, double theta, std::size_t count) {
  // Where among the frequencies one would lie that makes this many turns over the original context.
  const auto place_of = [&](double turns) {
    return static_cast<double>(count) * std::log(scaling.number(original_context_key, 1) / (turns * full_turn)) /
           std::log(theta);
  };
  const bool truncates = is_on_by_default(scaling, "truncate");
  const double fast = place_of(yarn_setting(scaling, "beta_fast", 32));
  const double slow = place_of(yarn_setting(scaling, "beta_slow", 1));
  const double first = std::max(truncates ? std::floor(fast) : fast, 0.0);
  const double last = std::min(truncates ? std::ceil(slow) : slow, 2 * static_cast<double>(count) - 1);
  std::vector<double> shares(count);
  for (std::size_t i = 0; i < count; ++i)
    shares[i] = std::clamp((static_cast<double>(i) - first) / (last == first ? 0.001 : last - first), 0.0, 1.0);
  return shares;
}

Rope scaled_rope(const ConfigFile& scaling, double theta, std::int64_t head_size) {
  std::vector<double> frequencies(head_size / 2);
  for (std::size_t i = 0; i < frequencies.size(); ++i)
    frequencies[i] = std::pow(theta, -static_cast<double>(i) / static_cast<double>(frequencies.size()));
  const std::string type = scaling.text("rope_type");
  // "dynamic" changes nothing within max_position_embeddings, and no sequence of ours is longer.
  const double factor = io::is_among(type, {"", "default", "dynamic"}) ? 1 : required_rope_setting(scaling, "factor");
  const std::vector<double> shares = type == "llama3" ? llama3_shares(scaling, frequencies)
                                     : type == "yarn" ? yarn_shares(scaling, theta, frequencies.size())
                                                      : std::vector(frequencies.size(), 1.0);
  Rope rope{.scale = type == "yarn" ? static_cast<float>(yarn_attention_factor(scaling)) : 1};
  for (std::size_t i = 0; i < frequencies.size(); ++i)
    rope.inverse_frequencies.push_back(static_cast<float>(frequencies[i] * std::lerp(1.0, 1 / factor, shares[i])));
  return rope;
}

}  // namespace

void copy_rope_settings(const ConfigFile& config, std::int64_t context, ConfigFile& settings) {
  const bool has_older_spelling = config.has("rope_scaling") && config.json("rope_scaling") != "{}";
  ConfigFile scaling = config.object(has_older_spelling ? "rope_scaling" : "rope_parameters");
  const auto source_of = [&](const char* key) -> const ConfigFile& { return scaling.has(key) ? scaling : config; };
  source_of("partial_rotary_factor").require("partial_rotary_factor", {"1", "1.0"});
  scaling.require("full_attention", {});
  const char* type_key = scaling.has("rope_type") ? "rope_type" : "type";
  scaling.require(type_key, {R"("default")", R"("linear")", R"("dynamic")", R"("llama3")", R"("yarn")"});
  const std::string type = scaling.text(type_key);
  const double theta = positive_setting(source_of("rope_theta"), "rope_theta", 10000);
  if (theta <= 1) source_of("rope_theta").refuse("rope_theta", "but it must be above 1. Correct it");
  settings.set_json("rope_theta", json_number(theta));
  if (type.empty() || type == "default") return;

  scaling.erase("rope_theta");
  scaling.set_json("rope_type", json_string(type));
  if (type == "llama3" || type == "yarn") {
    // For this one setting, transformers prefers the outer value.
    const std::int64_t original =
        size_setting(config.has(original_context_key) ? config : scaling, original_context_key, context);
    scaling.set_integers({{original_context_key, original}});
    if (type == "yarn" && scaling.is_null("factor"))
      scaling.set_json("factor", json_number(static_cast<double>(context) / static_cast<double>(original)));
  }
  scaled_rope(scaling, theta, 2);  // So that an error names the config's file.
  settings.set_json("rope_scaling", scaling.to_line());
}

Rope rope_for(const ConfigFile& settings, std::int64_t head_size) {
  return scaled_rope(settings.object("rope_scaling"), settings.number("rope_theta", 10000), head_size);
}

}  // namespace ringfuse::models
