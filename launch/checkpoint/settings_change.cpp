#include <algorithm>
#include <cstdlib>

#include <fmt/format.h>

#include <ringfuse/core/io/fingerprint.hpp>
#include <ringfuse/core/io/text.hpp>
#include <ringfuse/launch/checkpoint/settings_change.hpp>

namespace ringfuse::launch {
namespace {

/// For messages: a stored name that is not simply a flag gets the flags that set it.
std::string_view display_name(std::string_view name) {
  if (name == batch_norm_ranks_setting) return "rank count (which matters to batch norm without --sync-bn)";
  if (name == batch_norm_accumulate_setting) return "--accumulate (which matters to batch norm)";
  if (name == image_files_setting) return "fingerprint of all image files (--data)";
  if (name == patience_setting) return "--patience";
  if (name == eval_every_setting) return "--eval-every";
  if (name == "data") return "data (--data)";
  if (name == "training data") return "training data (--data, --train-part)";
  if (name == "held-out data") return "validation data (--data, --test-part, --holdout)";
  if (name == "normalisation") return "normalisation (--normalize, --mean, --std)";
  return name;
}

bool may_change_within_run(std::string_view name) {
  return io::is_among(name, {steps_setting, warmup_setting, batch_norm_ranks_setting, batch_norm_accumulate_setting,
                             learning_rate_setting, "--min-lr", "--clip-norm", image_files_setting, "--skip-corrupt",
                             patience_setting, eval_every_setting});
}

}  // namespace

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

const std::string& SettingsChange::stored_value(std::string_view name) const { return find(name)->stored; }

bool SettingsChange::extends_run() const {
  const Difference* length = find(steps_setting);
  return length != nullptr && length->stored != "unset" &&
         std::strtoll(length->wanted.c_str(), nullptr, 10) > std::strtoll(length->stored.c_str(), nullptr, 10);
}

bool SettingsChange::raises_patience() const {
  const Difference* patience = find(patience_setting);
  return patience != nullptr && patience->stored != "unset" &&
         (patience->wanted == "unset" ||
          std::strtoll(patience->wanted.c_str(), nullptr, 10) > std::strtoll(patience->stored.c_str(), nullptr, 10));
}

SettingsChange SettingsChange::without_allowed(Allowed allowed) const {
  SettingsChange rest = *this;
  std::erase_if(rest.differences_, [&](const Difference& each) {
    if (each.name == steps_setting) return extends_run();
    if (each.name == patience_setting || each.name == eval_every_setting) return true;
    if (each.name == warmup_setting) return extends_run() && allowed.warmup_follows_length;
    if (each.name == image_files_setting || (each.name == "--skip-corrupt" && each.stored == "unset"))
      return allowed.may_fix_images;
    const bool is_batch_norm_setting =
        each.name == batch_norm_ranks_setting || each.name == batch_norm_accumulate_setting;
    return is_batch_norm_setting && changes(batch_norm_ranks_setting);
  });
  return rest;
}

bool SettingsChange::is_divergence_remedy() const {
  return std::ranges::all_of(differences_, [](const Difference& each) {
    if (each.name != learning_rate_setting) return io::is_among(each.name, {"--min-lr", "--clip-norm", warmup_setting});
    return std::strtod(each.wanted.c_str(), nullptr) < std::strtod(each.stored.c_str(), nullptr);
  });
}

bool SettingsChange::is_within_one_run() const {
  return std::ranges::all_of(differences_, may_change_within_run, &Difference::name);
}

void SettingsChange::throw_mismatch(const std::filesystem::path& folder, std::string_view remedy) const {
  // With another command or model most other settings differ too, so listing them would not help.
  const bool lists_first_only = differences_.at(0).name == "command" || differences_[0].name == "--model";
  std::string list;
  for (const auto& [name, stored, wanted] : differences_) {
    list += fmt::format("{}its {} is {}, not {}", list.empty() ? "" : "; ", display_name(name), stored, wanted);
    if (lists_first_only) break;
  }
  throw InputError(fmt::format("{} holds the results of another run: {}. {}", folder.string(), list, remedy));
}

std::string fingerprint_of_run(const comm::Settings& settings) {
  io::Fingerprint fingerprint;
  for (const auto& [name, value] : settings) {
    if (!may_change_within_run(name))
      fingerprint.add(std::as_bytes(std::span(name))).add(std::as_bytes(std::span(value)));
  }
  return fingerprint.text();
}

}  // namespace ringfuse::launch
