#include <fmt/format.h>
#include <fmt/ranges.h>

#include <ringfuse/core/io/fingerprint.hpp>
#include <ringfuse/launch/setup/own_flags.hpp>

namespace ringfuse::launch {
namespace {

constexpr std::string_view own_flag_prefix = "flag_fingerprint";

}  // namespace

io::Metadata own_flags_metadata(const Registry& registry) {
  io::Metadata metadata;
  for (const auto& [flag, value] : registry.own_flag_values()) {
    io::Fingerprint fingerprint;
    fingerprint.add(std::as_bytes(std::span(value)));
    metadata[fmt::format("{}{}", own_flag_prefix, flag)] = fingerprint.text();
  }
  return metadata;
}

void warn_of_other_own_flags(const Registry& registry, const io::Metadata& trained, const std::string& origin,
                             std::vector<std::string>& warnings) {
  std::vector<std::string> flags;
  for (const auto& [key, fingerprint] : own_flags_metadata(registry)) {
    if (trained.contains(key) && trained.at(key) != fingerprint) flags.push_back(key.substr(own_flag_prefix.size()));
  }
  if (flags.empty()) return;
  warnings.push_back(
      fmt::format("{} was trained with another {}. If that changes the model, pass the value in its run.json", origin,
                  fmt::join(flags, " and ")));
}

}  // namespace ringfuse::launch
