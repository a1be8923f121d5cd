#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <limits>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include <ringfuse/core/io/file.hpp>
#include <ringfuse/launch/checkpoint/manifest.hpp>

namespace ringfuse::launch {

/// A checkpoint's tensor files, by name.
using CheckpointFiles = std::map<std::string, io::Bytes>;

struct Checkpoint {
  std::filesystem::path path;
  Manifest manifest;
  CheckpointFiles files;
};

/// The `checkpoints` folder of a run. A checkpoint is called `step-N` only while it is whole: it is written under
/// another name, and gets another before it is removed. So a job may be killed at any moment. Its list of checksums is
/// written first and removed last, and shows which files are ringfuse's. A failed call is never taken for damage.
class CheckpointStore {
 public:
  static constexpr std::int64_t any_step = std::numeric_limits<std::int64_t>::max();

  static constexpr std::string_view diverged = "diverged";  ///< For `set_aside`.

  struct Damage {
    std::filesystem::path path;
    std::string reason;
  };

  struct Search {
    std::optional<Checkpoint> intact;
    std::vector<Damage> passed_over;
  };

  explicit CheckpointStore(const std::filesystem::path& out) : folder_(out / "checkpoints") {}

  const std::filesystem::path& folder() const { return folder_; }
  std::filesystem::path path_of(std::int64_t step) const;

  /// The newest first. A user's folder of such a name is not among them.
  std::vector<std::int64_t> steps() const;

  /// Reads the newest checkpoint before that step whose checksums hold. Throws InputError on meeting a newer release's.
  Search find_newest(std::int64_t before = any_step) const;

  /// The newest intact manifest, whatever state its tensors are in.
  std::optional<Manifest> newest_manifest(std::int64_t before = any_step) const;

  /// Puts the word in front of its name, so that it is neither in the way nor counted. Returns the new path.
  std::filesystem::path set_aside(const std::filesystem::path& checkpoint, std::string_view word) const;

  /// `before_commit` runs when all is on the disk, and may throw. The earlier checkpoints stay as they are.
  void write(const Manifest& manifest, const CheckpointFiles& files, const std::function<void()>& before_commit) const;

  /// Which checkpoints may be removed: this run's, with no file of the user's in them, but not the last healthy one.
  struct Retention {
    comm::Settings settings;
    std::int64_t healthy_until = any_step;
    bool spares_newest = true;
  };

  /// Spares the newest `keep`.
  void prune(const Retention& retention, std::int64_t keep) const;

  /// Those that were set aside as diverged go first, and the only one never does. Returns whether one was removed.
  bool remove_oldest(const Retention& retention) const;

  /// Removes what a killed job had half written or half removed.
  void sweep() const;

 private:
  bool remove_if_own(const std::filesystem::path& path, std::int64_t step, const comm::Settings& settings) const;
  std::int64_t last_healthy_step(const Retention& retention) const;
  std::filesystem::path unused_partial_path(std::int64_t step) const;

  std::filesystem::path folder_;
};

}  // namespace ringfuse::launch
