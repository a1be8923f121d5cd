#include <charconv>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <ringfuse/core/io/file.hpp>
#include <ringfuse/launch/output/json_record.hpp>

namespace ringfuse::launch {
namespace {

using Json = nlohmann::ordered_json;

struct ToJson {
  Json operator()(std::monostate /*nothing*/) const { return nullptr; }
  Json operator()(const JsonText& value) const { return Json::parse(value.text); }
  Json operator()(const auto& value) const { return value; }

  /// Converts through the shortest decimal text, so that 0.1F is written as 0.1.
  Json operator()(float value) const {
    const std::string text = fmt::to_string(value);
    double wide = 0;
    std::from_chars(text.data(), text.data() + text.size(), wide);
    return wide;
  }

  template <class Value>
  Json operator()(const std::vector<std::pair<std::string, Value>>& named) const {
    Json object = Json::object();
    for (const auto& [name, value] : named) object[name] = value;
    return object;
  }
};

std::string dump(const JsonRecord& record, int indent) {
  Json object = Json::object();
  for (const auto& [name, field] : record) object[name] = std::visit(ToJson(), field);
  return object.dump(indent, ' ', false, Json::error_handler_t::replace) + '\n';  // A path need not be UTF-8.
}

}  // namespace

std::string to_json_line(const JsonRecord& record) { return dump(record, -1); }
std::string to_indented_json(const JsonRecord& record) { return dump(record, 2); }

std::optional<std::int64_t> step_of_line(const std::string& line) {
  const Json object = Json::parse(line, nullptr, /*allow_exceptions=*/false);
  const auto step = object.find("step");
  return step != object.end() && step->is_number_integer() ? std::optional(step->get<std::int64_t>()) : std::nullopt;
}

RunFile read_run_file(const std::filesystem::path& path) {
  const std::string text = io::read_start(path, 1U << 27U);
  try {
    const Json object = Json::parse(text);
    const auto version = object.at("format_version").get<std::int64_t>();
    if (version > results_format_version) {
      throw InputError(
          fmt::format("{} has format version {}, but this ringfuse reads {}. Use a newer release, or "
                      "another --out",
                      path.string(), version, results_format_version));
    }
    object.at("ringfuse").get<std::string>();
    RunFile run;
    for (const auto& [name, value] : object.at("settings").items())
      run.settings.emplace_back(name, value.get<std::string>());
    if (object.contains(RunFile::keep_key)) run.keep_checkpoints = object[RunFile::keep_key].get<std::int64_t>();
    if (object.contains(RunFile::healthy_key)) run.healthy_until = object[RunFile::healthy_key].get<std::int64_t>();
    run.steps = object.value("steps", std::int64_t{0});
    run.best_step = object.value("best_step", std::int64_t{0});
    run.stopped_early = object.value("stopped_early", false);
    return run;
  } catch (const Json::exception&) {
    throw InputError(fmt::format(
        "{} is damaged or is not ringfuse's, and will not be overwritten. Choose another --out", path.string()));
  }
}

}  // namespace ringfuse::launch
