#include <algorithm>
#include <cmath>
#include <utility>

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include <ringfuse/core/io/file_range.hpp>
#include <ringfuse/core/io/folder.hpp>
#include <ringfuse/core/io/json_text.hpp>
#include <ringfuse/core/io/text.hpp>
#include <ringfuse/models/config_file.hpp>

namespace ringfuse::models {
namespace {

using Json = nlohmann::json;

constexpr std::int64_t max_config_bytes = 64 << 20;

Json as_list(const std::string& text) {
  Json value = Json::parse(text);
  return value.is_array() ? value : Json::array({std::move(value)});
}

}  // namespace

ConfigFile::ConfigFile(std::string name, std::string_view text) : name_(std::move(name)) {
  io::check_json_text(name_, text);
  try {
    const Json tree = Json::parse(text);
    if (!tree.is_object()) io::reject_damaged(name_, "is not a JSON object");
    for (const auto& [key, value] : tree.items()) values_[key] = value.dump();
  } catch (const Json::parse_error& error) {
    io::reject_damaged(name_, fmt::format("is not valid JSON at byte {}", error.byte));
  } catch (const Json::exception&) {
    io::reject_damaged(name_, "has a number that is out of range");
  }
}

std::optional<std::string> ConfigFile::read_text(const std::filesystem::path& path) {
  if (io::status_of(path).type != io::FileType::regular) return std::nullopt;
  return io::open_file_range(path).text(0, max_config_bytes + 1);
}

std::optional<ConfigFile> ConfigFile::read(const std::filesystem::path& path) {
  const std::optional<std::string> text = read_text(path);
  if (!text) return std::nullopt;
  if (std::ssize(*text) > max_config_bytes) io::reject_damaged(path.string(), "is larger than the limit of 64 MiB");
  return ConfigFile(path.string(), *text);
}

std::vector<std::string> ConfigFile::keys() const {
  std::vector<std::string> all;
  all.reserve(values_.size());
  for (const auto& [key, value] : values_) all.push_back(key);
  return all;
}

std::string ConfigFile::json(const std::string& key) const {
  const auto found = values_.find(key);
  return found == values_.end() ? "null" : found->second;
}

bool ConfigFile::flag(const std::string& key, bool absent) const {
  if (!io::is_among(json(key), {"true", "false", "null"})) refuse(key, "which is not true or false. Correct it");
  return has(key) ? json(key) == "true" : absent;
}

std::string ConfigFile::text(const std::string& key) const {
  if (!has(key)) return {};
  if (!json(key).starts_with('"')) refuse(key, "which is not a string. Correct it");
  return Json::parse(json(key)).get<std::string>();
}

double ConfigFile::number(const std::string& key, double absent) const {
  const std::optional<double> value = has(key) ? io::to_number(json(key)) : absent;
  if (!value) refuse(key, "which is not a number. Correct it");
  return *value;
}

std::int64_t ConfigFile::integer(const std::string& key, std::int64_t absent, std::int64_t least,
                                 std::int64_t most) const {
  number(key, 0);
  return integers(key, {absent}, least, most).front();
}

ConfigFile ConfigFile::object(const std::string& key) const {
  if (has(key) && !json(key).starts_with('{')) refuse(key, "which is not an object. Correct it");
  return {fmt::format("the {} of {}", key, name_), has(key) ? json(key) : "{}"};
}

std::vector<double> ConfigFile::numbers(const std::string& key, std::vector<double> absent) const {
  if (!has(key)) return absent;
  std::vector<double> found;
  for (const Json& item : as_list(json(key))) {
    if (!item.is_number()) refuse(key, "where numbers belong. Correct it");
    found.push_back(item.get<double>());
  }
  if (found.empty()) refuse(key, "where numbers belong. Correct it");
  return found;
}

std::vector<std::int64_t> ConfigFile::integers(const std::string& key, std::vector<std::int64_t> absent,
                                               std::int64_t least, std::int64_t most) const {
  if (!has(key)) return absent;
  std::vector<std::int64_t> found;
  for (const double value : numbers(key, {})) {
    if (value != std::floor(value) || value < static_cast<double>(least) || value > static_cast<double>(most))
      refuse(key, fmt::format("but ringfuse takes whole numbers from {} to {} there. Correct it", least, most));
    found.push_back(static_cast<std::int64_t>(value));
  }
  return found;
}

std::vector<ConfigFile> ConfigFile::objects(const std::string& key) const {
  std::vector<ConfigFile> found;
  if (!has(key)) return found;
  for (const Json& item : as_list(json(key))) found.emplace_back(fmt::format("the {} of {}", key, name_), item.dump());
  return found;
}

void ConfigFile::require(const std::string& key, std::initializer_list<std::string_view> supported) const {
  if (!has(key) || io::is_among(json(key), supported)) return;
  refuse(key, supported.size() == 0 ? "which ringfuse does not support. Use a model without it"
                                    : fmt::format("but ringfuse supports only {}. Use a model with such a setting",
                                                  fmt::join(supported, " or ")));
}

void ConfigFile::refuse(const std::string& key, std::string_view problem) const {
  constexpr std::size_t longest = 60;
  const std::string value = Json::parse(json(key)).dump(-1, ' ', /*ensure_ascii=*/true);
  const std::string name = json_string(key);
  io::reject(name_, fmt::format("has {}{} as {:.60}, {}", value.substr(0, longest), value.size() > longest ? "..." : "",
                                name.substr(1, name.size() - 2), problem));
}

void ConfigFile::set_integers(std::initializer_list<std::pair<const char*, std::int64_t>> settings) {
  for (const auto& [key, value] : settings) set_json(key, std::to_string(value));
}

void ConfigFile::update(const ConfigFile& other) {
  for (const auto& [key, value] : other.values_) set_json(key, value);
}

std::string ConfigFile::to_line() const { return Json::parse(to_text()).dump(); }

std::string ConfigFile::to_text() const {
  std::string contents = "{";
  for (const auto& [key, value] : values_)
    contents += fmt::format("{}\n  {}: {}", contents.size() > 1 ? "," : "", json_string(key), value);
  return contents + "\n}\n";
}

std::string json_string(std::string_view text) {
  return Json(text).dump(-1, ' ', false, Json::error_handler_t::replace);
}

std::string json_number(double value) { return Json(value).dump(); }

std::string json_numbers(const std::vector<double>& values) { return Json(values).dump(); }

}  // namespace ringfuse::models
