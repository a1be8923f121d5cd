#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include <ringfuse/comm/world.hpp>

// How a command's settings differ from those of the run in its folder.

namespace ringfuse::launch {

// The settings that a run may change on its way. Result files have these names in them.
inline constexpr const char* length_setting = "--steps";
inline constexpr const char* warmup_setting = "--warmup-steps";
inline constexpr const char* batch_norm_ranks_setting = "rank count, without --sync-bn,";
inline constexpr const char* batch_norm_parts_setting = "--accumulate, with batch norm,";
inline constexpr const char* rate_setting = "--lr";

/// Runs that were begun by the first release do not have it.
inline constexpr const char* image_files_setting = "fingerprint of all image files";

class SettingsChange {
 public:
  SettingsChange(const comm::Settings& stored, const comm::Settings& wanted);

  bool is_none() const { return differences_.empty(); }
  bool changes(std::string_view name) const;
  bool lengthens() const;

  /// The value that a changed setting had.
  const std::string& earlier(std::string_view name) const;

  /// Throws an InputError that names all differences.
  [[noreturn]] void refuse(const std::filesystem::path& folder, std::string_view remedy) const;

  /// What is left without the changes that a run can go on under: a greater length, another rank count, and these.
  struct Leeway {
    bool warmup_follows_length = false;
    bool mends_images = false;  ///< After a corrupt one has ended a job, it may be replaced or skipped.
  };
  SettingsChange obstacles(Leeway leeway) const;

  /// Whether there are only the changes that let a diverged run go on: a lower rate, other warm-up or other clipping.
  bool only_calms() const;

  /// Whether all changes are to settings that a run may change on its way, in whichever direction.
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

}  // namespace ringfuse::launch
