#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include <ringfuse/comm/world.hpp>

// Writes and reads the JSON of the result files, without exposing the JSON library.

namespace ringfuse::launch {

/// The version of all JSON files in --out together. Adding a field does not change it.
inline constexpr std::int64_t results_format_version = 1;

using NamedNumbers = std::vector<std::pair<std::string, double>>;

/// Any value, already as JSON.
struct JsonText {
  std::string text;
};

/// An empty value and a non-finite number are written as null.
using JsonValue = std::variant<std::monostate, bool, std::int64_t, float, double, std::string, comm::Settings,
                               NamedNumbers, JsonText>;

/// A JSON object, with its fields in order.
using JsonRecord = std::vector<std::pair<std::string, JsonValue>>;

inline JsonValue number_or_null(const std::optional<double>& number) {
  return number ? JsonValue(*number) : JsonValue();
}

/// Both end in a newline.
std::string to_json_line(const JsonRecord& record);
std::string to_indented_json(const JsonRecord& record);

/// The "step" of a line of a log, or nothing if the line is damaged.
std::optional<std::int64_t> step_of_line(const std::string& line);

/// What a later job reads from run.json or summary.json.
struct RunFile {
  static constexpr const char* keep_key = "keep_checkpoints";
  static constexpr const char* healthy_key = "diverged_after_step";

  comm::Settings settings;
  std::optional<std::int64_t> keep_checkpoints{};
  std::optional<std::int64_t> healthy_until{};  ///< The last healthy step, if the run has diverged.

  // Only a summary has these.
  std::int64_t steps = 0;
  std::int64_t best_step = 0;
  bool stopped_early = false;
};

/// Throws InputError if the file is not a run.json or summary.json, or is from a newer release.
RunFile read_run_file(const std::filesystem::path& path);

}  // namespace ringfuse::launch
