#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include <ringfuse/comm/world.hpp>

namespace ringfuse::launch {

// The settings that may change when a run resumes. Checkpoints and run.json store these names, so they must not change.
inline constexpr const char* steps_setting = "--steps";
inline constexpr const char* warmup_setting = "--warmup-steps";
inline constexpr const char* batch_norm_ranks_setting = "rank count, without --sync-bn,";
inline constexpr const char* batch_norm_accumulate_setting = "--accumulate, with batch norm,";
inline constexpr const char* learning_rate_setting = "--lr";

// These two have no dashes, since a program's own flags of these names must not change. The second is a setting only
// beside the first.
inline constexpr const char* patience_setting = "patience";
inline constexpr const char* eval_every_setting = "eval-every";

/// A run that the first release started lacks this setting.
inline constexpr const char* image_files_setting = "fingerprint of all image files";

/// How a command's settings differ from those stored for the run in its folder.
class SettingsChange {
 public:
  SettingsChange(const comm::Settings& stored, const comm::Settings& wanted);

  bool is_empty() const { return differences_.empty(); }
  bool changes(std::string_view name) const;

  /// Whether the command asks for more steps.
  bool extends_run() const;

  /// Whether the command would stop early only later, or never.
  bool raises_patience() const;

  /// The setting must be one that `changes`.
  const std::string& stored_value(std::string_view name) const;

  /// Throws an InputError that names each changed setting with both values.
  [[noreturn]] void throw_mismatch(const std::filesystem::path& folder, std::string_view remedy) const;

  /// A run can always resume with more steps, another rank count or another patience. These allow further changes.
  struct Allowed {
    bool warmup_follows_length = false;  ///< --warmup-steps was not given, so it grows with the run.
    bool may_fix_images = false;         ///< A corrupt image has ended a job, so it may be replaced or skipped.
  };

  /// The changes that keep the run from resuming.
  SettingsChange without_allowed(Allowed allowed) const;

  /// Whether every change is one that a diverged run may make: a lower --lr, or another --min-lr, warm-up or clipping.
  bool is_divergence_remedy() const;

  /// Whether both could be the settings of one run at different times, in either order.
  bool is_within_one_run() const;

 private:
  struct Difference {
    std::string name;
    std::string stored;
    std::string wanted;
  };

  const Difference* find(std::string_view name) const;

  std::vector<Difference> differences_;
};

/// A fingerprint of the settings that stay the same throughout a run.
std::string fingerprint_of_run(const comm::Settings& settings);

}  // namespace ringfuse::launch
