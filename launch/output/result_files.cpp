#include <algorithm>
#include <utility>

#include <fmt/format.h>

#include <ringfuse/core/io/folder.hpp>
#include <ringfuse/core/io/safetensors.hpp>
#include <ringfuse/launch/checkpoint/manifest.hpp>
#include <ringfuse/launch/output/json_record.hpp>
#include <ringfuse/launch/output/own_file.hpp>
#include <ringfuse/launch/output/result_files.hpp>
#include <ringfuse/models/weights.hpp>

namespace ringfuse::launch {
namespace {

namespace fs = std::filesystem;

bool is_own_weight_file(const fs::path& path) {
  try {
    return io::SafetensorsFile(path).metadata().contains(models::weights_format_key);
  } catch (const InputError&) {
    return false;
  }
}

/// Whether the first line has a step and this field. A crash may leave half a line, or zeros.
bool starts_as_step_log(std::string_view text, std::string_view field) {
  constexpr std::string_view prefix = R"({"step":)";
  text = text.substr(0, text.find('\0'));
  const std::size_t end = text.find('\n');
  if (end == std::string_view::npos) return text.starts_with(prefix) || prefix.starts_with(text);
  return text.starts_with(prefix) && text.substr(0, end).find(field) != std::string_view::npos;
}

/// The length of the log's whole lines, up to the first whose step does not increase or is past `last_step`.
std::int64_t bytes_logged_until(const fs::path& metrics, std::int64_t last_step) {
  const io::Source source = io::open_file_range(metrics).source();
  std::int64_t kept = 0;
  std::int64_t read = 0;
  std::int64_t previous_step = 0;
  std::string line;
  for (std::string piece; !(piece = io::read_up_to(source, 1U << 20U)).empty();) {
    for (const char letter : piece) {
      ++read;
      line += letter;
      if (letter != '\n') continue;
      const std::optional<std::int64_t> step = step_of_line(std::exchange(line, {}));
      if (!step) continue;
      if (*step <= previous_step || *step > last_step) return kept;
      previous_step = *step;
      kept = read;
    }
  }
  return kept;
}

}  // namespace

std::string earlier_summary_name(std::int64_t steps) { return fmt::format("{}{}.json", earlier_summary_prefix, steps); }

bool is_sharded_weights_name(std::string_view name) {
  std::string pattern(name);
  std::ranges::replace_if(
      pattern, [](char letter) { return letter >= '0' && letter <= '9'; }, '0');
  return name == weights_index_name || pattern == "model-00000-of-00000.safetensors";
}

bool is_own_result(const fs::path& path) {
  if (io::status_of(path).type != io::FileType::regular) return false;
  const std::string name = path.filename();
  if (name.ends_with(".safetensors")) return is_own_weight_file(path);
  const std::string start = io::read_start(path, 1024);
  if (name == weights_index_name) return start.find(models::weights_format_key) != std::string::npos;
  if (name == metrics_name) return starts_as_step_log(start, R"("loss_scale":)");
  if (name == validation_name) return starts_as_step_log(start, R"("best":)");
  if (name == classes_name) return start.starts_with(R"({"class":0,"name":)");
  if (name == ranges_name) return start.starts_with(R"({"tensor":)");
  return is_own_json(start);
}

bool check_existing_log(const fs::path& path) {
  if (!has_contents(path)) return false;
  if (!is_own_result(path)) throw InputError(fmt::format("{} is not ringfuse's, and is left alone", path.string()));
  return true;
}

std::unique_ptr<io::LogFile> open_step_log(const fs::path& path, std::int64_t last_step, io::LogFile::Pause pause) {
  return std::make_unique<io::LogFile>(
      path, [path, last_step] { return check_existing_log(path) ? bytes_logged_until(path, last_step) : 0; },
      io::LogFile::Options{.pause = std::move(pause)});
}

}  // namespace ringfuse::launch
