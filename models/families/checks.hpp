#pragma once

#include <cstdint>
#include <string>

#include <ringfuse/models/families/family.hpp>

// What the families' checks of a config have in common. Each throws InputError.

namespace ringfuse::models {

inline constexpr std::int64_t max_config_size = 1 << 20;

/// A size from 1 to `max_config_size`.
std::int64_t size_setting(const ConfigFile& config, const std::string& key, std::int64_t absent);

/// 0 if the tensor has no such axis.
std::int64_t side_of(const Shape& shape, std::size_t axis);

/// How many of the tensors `before` + 0 + `after`, `before` + 1 + `after` and so on there are.
std::int64_t count_layers(const ShapeInFile& shape_of, const char* before, const char* after);

/// In Python, null is as false as false is, so it switches off a setting that is on by default.
bool is_on_by_default(const ConfigFile& config, const char* key);

void require_true(const ConfigFile& config, const char* key);

double positive_setting(const ConfigFile& config, const std::string& key, double absent);

/// Refuses the setting `key` unless it is a multiple of the setting `divisor_key`.
void require_multiple(const ConfigFile& config, const std::string& key, std::int64_t value,
                      const std::string& divisor_key, std::int64_t divisor);

/// For a size, a flag, a name or a list of sizes.
template <class Value>
void require_fit(const ConfigFile& config, const std::string& key, const Value& stated, const Value& found);

/// For a size that follows from a setting, as "16 key channels" does from num_key_value_heads.
void require_count_fits(const ConfigFile& config, const std::string& key, std::int64_t stated, std::int64_t found,
                        std::string_view unit);

/// `classifier` is the shape of its weight, which is empty if the weights have none.
void require_labels_fit(const ConfigFile& config, const Shape& classifier);

}  // namespace ringfuse::models
