#include <cmath>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <ringfuse/core/version.hpp>
#include <ringfuse/launch/checkpoint/manifest.hpp>

namespace ringfuse::launch {
namespace {

using nlohmann::ordered_json;

/// Calls `visit` with the JSON pointer and the value of each plain field, for both reading and writing.
void for_each_field(auto& manifest, const auto& visit) {
  visit("/step", manifest.counters.steps);
  visit("/written_by/ranks", manifest.ranks);
  visit("/written_by/device", manifest.device);
  visit("/written_by/batch_size", manifest.batch_size);
  visit("/random/seed", manifest.seed);
  visit("/data/global_batch", manifest.global_batch);
  visit("/data/epoch", manifest.epoch);
  visit("/data/next_sample", manifest.next_sample);
  visit("/loss_scale/value", manifest.counters.loss_scale);
  visit("/loss_scale/clean_steps", manifest.counters.clean_steps);
  visit("/loss_scale/skipped_steps", manifest.counters.skipped_steps);
  visit("/loss_scale/skipped_in_a_row", manifest.counters.skipped_in_a_row);
  visit("/so_far/seconds", manifest.totals.seconds);
  visit("/so_far/input_wait_s", manifest.totals.input_wait);
  visit("/so_far/skipped_samples", manifest.totals.skipped_samples);
  visit("/so_far/samples_per_s", manifest.totals.samples_per_s);
  visit("/so_far/flops_per_sample", manifest.totals.flops_per_sample);
  visit("/so_far/activation_bytes", manifest.totals.activation_bytes);
  visit("/so_far/loss", manifest.totals.loss);
  visit("/so_far/bad_losses_in_a_row", manifest.totals.bad_losses_in_a_row);
  visit("/losses/first", manifest.totals.losses.first);
  visit("/losses/peak", manifest.totals.losses.peak);
  visit("/losses/recent", manifest.totals.losses.recent);
  visit("/losses/lowest", manifest.totals.losses.lowest);
  visit("/losses/healthy_until_step", manifest.totals.losses.healthy_until);
  visit("/validation/latest_step", manifest.totals.validations.latest_step);
  visit("/validation/best_step", manifest.totals.validations.best_step);
  visit("/validation/best_loss", manifest.totals.validations.best_loss);
  visit("/validation/since_best", manifest.totals.validations.since_best);
  visit("/validation/final_step", manifest.totals.validations.final_step);
}

}  // namespace

std::string to_json(const Manifest& manifest) {
  ordered_json object{{"format_version", manifest.is_sharded ? 2 : 1}, {"ringfuse", version()}};
  for_each_field(manifest,
                 [&](const char* pointer, const auto& value) { object[ordered_json::json_pointer(pointer)] = value; });
  ordered_json& settings = object["settings"] = ordered_json::object();
  for (const auto& [name, value] : manifest.settings) settings[name] = value;
  for (const auto& [name, counts] : manifest.ranges) object["gradient_ranges"][name] = counts;
  return object.dump(2, ' ', false, ordered_json::error_handler_t::replace) + '\n';
}

Manifest parse_manifest(std::string_view text, std::string_view name) {
  try {
    const ordered_json object = ordered_json::parse(text.substr(0, 1U << 24U));
    const auto found = object.at("format_version").get<std::int64_t>();
    if (found > checkpoint_format_version) {
      throw InputError(fmt::format("{} has format version {}, but this ringfuse reads {}. Use a newer release", name,
                                   found, checkpoint_format_version));
    }
    Manifest manifest;
    manifest.is_sharded = found == 2;
    for_each_field(manifest, [&]<class Value>(const char* pointer, Value& value) {
      const std::string_view key = pointer;
      const bool is_optional = key.starts_with("/losses") || key.starts_with("/validation");
      if (is_optional && !object.contains(ordered_json::json_pointer(pointer))) return;
      const ordered_json& field = object.at(ordered_json::json_pointer(pointer));
      if constexpr (std::is_floating_point_v<Value>) {
        value = field.is_null() ? NAN : field.get<Value>();  // JSON stores a non-finite number as null.
      } else {
        field.get_to(value);
      }
    });
    if (!object.contains(ordered_json::json_pointer("/losses/healthy_until_step")))
      manifest.totals.losses.healthy_until = manifest.step() - manifest.totals.bad_losses_in_a_row;
    for (const auto& [setting, value] : object.at("settings").items())
      manifest.settings.emplace_back(setting, value.get<std::string>());
    const ordered_json ranges = object.value("gradient_ranges", ordered_json::object());
    for (const auto& [tensor, counts] : ranges.items())
      counts.get_to(manifest.ranges.emplace_back(optim::TensorRanges{tensor}).counts);
    if (manifest.step() < 1 || manifest.ranks < 1 || manifest.global_batch < 1)
      throw Error("its manifest has a step, rank count or global batch below 1");
    return manifest;
  } catch (const ordered_json::exception& error) {
    throw Error(fmt::format("its manifest cannot be read ({:.100})", error.what()));
  }
}

bool is_own_json(std::string_view start) {
  const std::string_view head = start.substr(0, 100);
  return head.find(R"("format_version":)") < 16 && head.find(R"("ringfuse":)") != std::string_view::npos;
}

}  // namespace ringfuse::launch
