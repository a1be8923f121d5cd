#include <algorithm>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <ringfuse/launch/tools/study/study.hpp>

namespace ringfuse::launch {

std::vector<std::string> Setting::flags() const {
  std::vector<std::string> words;
  for (const auto& [name, value] : {std::pair("--amp", &amp), {"--wire", &wire}, {"--fusion-mib", &fusion_mib}}) {
    if (!value->empty()) words.insert(words.end(), {name, *value});
  }
  return words;
}

std::string Setting::label() const { return flags().empty() ? "defaults" : fmt::format("{}", fmt::join(flags(), " ")); }

std::string Point::key() const {
  std::string key = fmt::format("ranks{}-batch{}", ranks, global_batch);
  Setting::fields(setting, [&](const char* name, const std::string& value) {
    if (!value.empty()) key += fmt::format("-{}_{}", name, value);
  });
  // The values may come from an edited file, and the key becomes a path.
  std::ranges::replace_if(
      key, [](unsigned char letter) { return std::isalnum(letter) == 0 && letter != '-' && letter != '.'; }, '_');
  return key;
}

std::string Study::flag(std::string_view flag_name) const {
  const auto found = std::ranges::find(flags, flag_name, &GivenFlag::name);
  return found != flags.end() ? found->value : "";
}

const Measurement* Study::any_run() const {
  const auto found = std::ranges::find_if(points, [](const Point& point) { return !point.runs.empty(); });
  return found != points.end() ? found->runs.data() : nullptr;
}

}  // namespace ringfuse::launch
