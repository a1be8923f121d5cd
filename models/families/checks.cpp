#include <fmt/format.h>
#include <fmt/ranges.h>

#include <ringfuse/core/io/file_range.hpp>
#include <ringfuse/models/families/checks.hpp>

namespace ringfuse::models {

std::int64_t size_setting(const ConfigFile& config, const std::string& key, std::int64_t absent) {
  return config.integer(key, absent, 1, max_config_size);
}

std::int64_t side_of(const Shape& shape, std::size_t axis) { return axis < shape.size() ? shape[axis] : 0; }

std::int64_t count_layers(const ShapeInFile& shape_of, const char* before, const char* after) {
  std::int64_t count = 0;
  while (!shape_of(fmt::format("{}{}{}", before, count, after)).empty()) ++count;
  return count;
}

bool is_on_by_default(const ConfigFile& config, const char* key) {
  return !config.is_null(key) && config.flag(key, true);
}

void require_true(const ConfigFile& config, const char* key) {
  if (config.is_null(key)) config.refuse(key, "but ringfuse supports only true. Use a model with such a setting");
  config.require(key, {"true"});
}

double positive_setting(const ConfigFile& config, const std::string& key, double absent) {
  const double value = config.number(key, absent);
  if (value < 1e-30 || value > 1e30) config.refuse(key, "where a number from 1e-30 to 1e30 belongs. Correct it");
  return value;
}

void require_multiple(const ConfigFile& config, const std::string& key, std::int64_t value,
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

template void require_fit(const ConfigFile&, const std::string&, const bool&, const bool&);
template void require_fit(const ConfigFile&, const std::string&, const std::int64_t&, const std::int64_t&);
template void require_fit(const ConfigFile&, const std::string&, const std::string&, const std::string&);
template void require_fit(const ConfigFile&, const std::string&, const Shape&, const Shape&);

void require_count_fits(const ConfigFile& config, const std::string& key, std::int64_t stated, std::int64_t found,
                        std::string_view unit) {
  require_fit(config, key, fmt::format("{} {}", stated, unit), fmt::format("{} {}", found, unit));
}

void require_labels_fit(const ConfigFile& config, const Shape& classifier) {
  if (classifier.empty()) return;
  if (config.has("id2label"))
    return require_count_fits(config, "id2label", std::ssize(config.object("id2label").keys()), classifier[0],
                              "labels");
  require_count_fits(config, "num_labels", config.integer("num_labels", 2, 0, 1 << 28), classifier[0], "labels");
}

}  // namespace ringfuse::models
