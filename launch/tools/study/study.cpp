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
  std::string key = fmt::format("ranks{}", ranks);
  if (global_batch > 0) key += fmt::format("-batch{}", global_batch);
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

std::vector<std::string> Study::command_words() const {
  std::vector<std::string> words(command.size());
  std::ranges::transform(command, words.begin(), &CommandWord::text);
  return words;
}

std::string Study::model() const {
  return command.empty() ? flag("model") : any_run() != nullptr ? any_run()->model : "";
}

const Measurement* Study::any_run() const {
  const Measurement* smallest = nullptr;
  for (const Point& point : points) {
    if (!point.runs.empty() && (smallest == nullptr || point.ranks < smallest->job_size()))
      smallest = point.runs.data();
  }
  return smallest;
}

void ReportSettings::update(const ReportSettings& given) {
  if (!given.machine.empty()) machine = given.machine;
  for (const auto field :
       {&ReportSettings::peak_flops_per_s, &ReportSettings::run_samples, &ReportSettings::min_efficiency}) {
    if (given.*field > 0) this->*field = given.*field;
  }
}

}  // namespace ringfuse::launch
