#pragma once

#include <cstdint>
#include <string>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <ringfuse/core/io/file_range.hpp>
#include <ringfuse/models/families/family.hpp>

// What the families' checks of a config have in common. Each throws InputError.

namespace ringfuse::models {

inline constexpr std::int64_t max_config_size = 1 << 20;

/// A size from 1 to `max_config_size`.
inline std::int64_t size_setting(const ConfigFile& config, const std::string& key, std::int64_t absent) {
  return config.integer(key, absent, 1, max_config_size);
}

/// 0 if the tensor has no such axis.
inline std::int64_t side_of(const Shape& shape, std::size_t axis) { return axis < shape.size() ? shape[axis] : 0; }

/// How many of the tensors `before` + 0 + `after`, `before` + 1 + `after` and so on there are.
inline std::int64_t count_layers(const ShapeInFile& shape_of, const char* before, const char* after) {
  std::int64_t count = 0;
  while (!shape_of(fmt::format("{}{}{}", before, count, after)).empty()) ++count;
  return count;
}

/// In Python, null is as false as false is, so it switches off a setting that is on by default.
inline bool is_on_by_default(const ConfigFile& config, const char* key) {
  return !config.is_null(key) && config.flag(key, true);
}

inline void require_true(const ConfigFile& config, const char* key) {
  if (config.is_null(key)) config.refuse(key, "but ringfuse supports only true. Use a model with such a setting");
  config.require(key, {"true"});
}

inline double positive_setting(const ConfigFile& config, const std::string& key, double absent) {
  const double value = config.number(key, absent);
  if (value < 1e-30 || value > 1e30) config.refuse(key, "where a number from 1e-30 to 1e30 belongs. Correct it");
  return value;
}

/// Refuses the setting `key` unless it is a multiple of the setting `divisor_key`.
inline void require_multiple(const ConfigFile& config, const std::string& key, std::int64_t value,
                             const std::string& divisor_key, std::int64_t divisor) {
  if (value % divisor == 0) return;
  io::reject(config.name(), fmt::format("has {} as {}, which its {} of {} does not divide. Correct it", value, key,
                                        divisor_key, divisor));
}

template <class Value>
void require_fit(const ConfigFile& config, const std::string& key, const Value& stated, const Value& found) {
  if (stated == found) return;
  io::reject(
      config.name(),
      fmt::format("does not fit the weights beside it: it gives {} as {}{}, but they have {}. Use the config.json "
                  "that was saved with them",
                  stated, key, config.has(key) ? "" : " (by default)", found));
}

/// For a size that follows from a setting, as "16 key channels" does from num_key_value_heads.
inline void require_count_fits(const ConfigFile& config, const std::string& key, std::int64_t stated,
                               std::int64_t found, std::string_view unit) {
  require_fit(config, key, fmt::format("{} {}", stated, unit), fmt::format("{} {}", found, unit));
}

/// `classifier` is the shape of its weight, which is empty if the weights have none.
inline void require_labels_fit(const ConfigFile& config, const Shape& classifier) {
  if (classifier.empty()) return;
  if (config.has("id2label"))
    return require_count_fits(config, "id2label", std::ssize(config.object("id2label").keys()), classifier[0],
                              "labels");
  require_count_fits(config, "num_labels", config.integer("num_labels", 2, 0, 1 << 28), classifier[0], "labels");
}

}  // namespace ringfuse::models
