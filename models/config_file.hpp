#pragma once

#include <cstdint>
#include <filesystem>
#include <initializer_list>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace ringfuse::models {

/// A JSON object of settings, such as transformers' config.json. A setting that is null counts as absent. The getters
/// throw InputError, with the file and the key, for a value of another type or out of range.
class ConfigFile {
 public:
  ConfigFile() = default;

  /// `name` is for messages. Throws InputError unless the text is a JSON object.
  ConfigFile(std::string name, std::string_view text);

  /// The text of a file of settings; nothing if there is no such file.
  static std::optional<std::string> read_text(const std::filesystem::path& path);
  static std::optional<ConfigFile> read(const std::filesystem::path& path);

  const std::string& name() const { return name_; }
  std::vector<std::string> keys() const;
  bool has(const std::string& key) const { return json(key) != "null"; }
  bool is_null(const std::string& key) const { return values_.contains(key) && !has(key); }

  /// The value as compact JSON.
  std::string json(const std::string& key) const;

  bool flag(const std::string& key, bool absent) const;
  std::string text(const std::string& key) const;
  double number(const std::string& key, double absent) const;
  std::int64_t integer(const std::string& key, std::int64_t absent, std::int64_t least, std::int64_t most) const;
  ConfigFile object(const std::string& key) const;

  // A single value counts as a list of one.
  std::vector<double> numbers(const std::string& key, std::vector<double> absent) const;
  std::vector<std::int64_t> integers(const std::string& key, std::vector<std::int64_t> absent, std::int64_t least,
                                     std::int64_t most) const;
  std::vector<ConfigFile> objects(const std::string& key) const;

  /// Refuses the setting unless it is absent, or one of these JSON values.
  void require(const std::string& key, std::initializer_list<std::string_view> supported) const;

  /// Throws InputError: "NAME has VALUE as KEY, PROBLEM".
  [[noreturn]] void refuse(const std::string& key, std::string_view problem) const;

  void set_json(const std::string& key, std::string value) { values_[key] = std::move(value); }
  void set_integers(std::initializer_list<std::pair<const char*, std::int64_t>> settings);
  void update(const ConfigFile& other);
  void erase(const std::string& key) { values_.erase(key); }

  /// The file's contents, with its keys sorted; and the same on one line.
  std::string to_text() const;
  std::string to_line() const;

 private:
  std::string name_;
  std::map<std::string, std::string> values_;
};

/// A JSON string. Bytes that are not UTF-8 become U+FFFD.
std::string json_string(std::string_view text);

/// Whole numbers get a ".0", since transformers checks the types of settings.
std::string json_number(double value);
std::string json_numbers(const std::vector<double>& values);

}  // namespace ringfuse::models
