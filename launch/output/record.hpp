#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include <ringfuse/comm/world.hpp>

// The JSON of the result files.

namespace ringfuse::launch {

/// Of run.json, summary.json and metrics.jsonl together. Adding a field does not change it.
inline constexpr std::int64_t results_format_version = 1;

using Figures = std::vector<std::pair<std::string, double>>;

/// Nothing, and a number that is not finite, are written as null.
using Field = std::variant<std::monostate, bool, std::int64_t, float, double, std::string, comm::Settings, Figures>;
using Record = std::vector<std::pair<std::string, Field>>;

inline Field field_of(const std::optional<double>& number) { return number ? Field(*number) : Field(); }

/// Both end in a newline.
std::string to_json_line(const Record& record);
std::string to_json_page(const Record& record);

/// The "step" of a line of metrics.jsonl, if it is one.
std::optional<std::int64_t> step_of_line(const std::string& line);

/// What a later job reads from run.json or summary.json.
struct RunFile {
  static constexpr const char* keep_key = "keep_checkpoints";
  static constexpr const char* healthy_key = "diverged_after_step";

  comm::Settings settings;
  std::optional<std::int64_t> keep_checkpoints{};
  std::optional<std::int64_t> healthy_until{};  ///< Set if it has diverged.
};

/// Throws InputError if the file is neither, or is from a newer release.
RunFile read_run_file(const std::filesystem::path& path);

}  // namespace ringfuse::launch
