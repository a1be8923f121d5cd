#include <algorithm>
#include <cstdlib>

#include <fmt/format.h>

#include <ringfuse/core/io/text.hpp>
#include <ringfuse/launch/checkpoint/settings_change.hpp>

namespace ringfuse::launch {

SettingsChange::SettingsChange(const comm::Settings& stored, const comm::Settings& wanted) {
  const auto value_in = [](const comm::Settings& settings, const std::string& name) {
    const auto found = std::ranges::find(settings, name, &comm::Settings::value_type::first);
    return found == settings.end() ? "unset" : found->second;
  };
  for (const comm::Settings* each : {&wanted, &stored}) {
    for (const auto& [name, value] : *each) {
      Difference difference{name, value_in(stored, name), value_in(wanted, name)};
      if (name == image_files_setting && difference.stored == "unset") continue;
      if (difference.stored != difference.wanted && !changes(name)) differences_.push_back(std::move(difference));
    }
  }
}

const SettingsChange::Difference* SettingsChange::find(std::string_view name) const {
  const auto found = std::ranges::find(differences_, name, &Difference::name);
  return found != differences_.end() ? &*found : nullptr;
}

bool SettingsChange::changes(std::string_view name) const { return find(name) != nullptr; }

const std::string& SettingsChange::earlier(std::string_view name) const { return find(name)->stored; }

bool SettingsChange::lengthens() const {
  const Difference* length = find(length_setting);
  return length != nullptr && length->stored != "unset" &&
         std::strtoll(length->wanted.c_str(), nullptr, 10) > std::strtoll(length->stored.c_str(), nullptr, 10);
}

SettingsChange SettingsChange::obstacles(Leeway leeway) const {
  SettingsChange rest = *this;
  std::erase_if(rest.differences_, [&](const Difference& each) {
    if (each.name == length_setting) return lengthens();
    if (each.name == warmup_setting) return lengthens() && leeway.warmup_follows_length;
    if (each.name == image_files_setting || (each.name == "--skip-corrupt" && each.stored == "unset"))
      return leeway.mends_images;
    const bool is_of_batch_norm = each.name == batch_norm_ranks_setting || each.name == batch_norm_parts_setting;
    return is_of_batch_norm && changes(batch_norm_ranks_setting);
  });
  return rest;
}

bool SettingsChange::only_calms() const {
  return std::ranges::all_of(differences_, [](const Difference& each) {
    if (each.name != rate_setting) return io::is_among(each.name, {"--min-lr", "--clip-norm", warmup_setting});
    return std::strtod(each.wanted.c_str(), nullptr) < std::strtod(each.stored.c_str(), nullptr);
  });
}

bool SettingsChange::is_within_one_run() const {
  return std::ranges::all_of(differences_, [](const Difference& each) {
    return io::is_among(each.name, {length_setting, warmup_setting, batch_norm_ranks_setting, batch_norm_parts_setting,
                                    rate_setting, "--min-lr", "--clip-norm", image_files_setting, "--skip-corrupt"});
  });
}

void SettingsChange::refuse(const std::filesystem::path& folder, std::string_view remedy) const {
  // Under another command or model, all else differs as a matter of course.
  const bool first_tells_all = differences_.at(0).name == "command" || differences_[0].name == "--model";
  std::string list;
  for (const auto& [name, stored, wanted] : differences_) {
    list += fmt::format("{}its {} is {}, not {}", list.empty() ? "" : "; ", name, stored, wanted);
    if (first_tells_all) break;
  }
  throw InputError(fmt::format("{} holds the results of another run: {}. {}", folder.string(), list, remedy));
}

}  // namespace ringfuse::launch
