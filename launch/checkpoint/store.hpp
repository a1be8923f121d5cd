#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <limits>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include <ringfuse/core/io/file.hpp>
#include <ringfuse/launch/checkpoint/manifest.hpp>

namespace ringfuse::launch {

/// The files of a new checkpoint, by name.
struct CheckpointFiles {
  std::map<std::string, io::Bytes> own;

  /// The checksums of the files that `write_shards` has the ranks write into a folder. It may be called again.
  std::map<std::string, std::string> shards{};
  std::function<void(const std::filesystem::path& folder)> write_shards{};
  std::int64_t shard_bytes = 0;

  std::int64_t bytes() const;
};

/// A checkpoint whose files have matched their checksums.
struct Checkpoint {
  std::filesystem::path path;
  Manifest manifest;
  std::set<std::string> files;
};

/// Reads files, and returns their checksums. An empty one leaves that file unchecked.
using ComputeChecksums = std::function<std::vector<std::string>(const std::vector<std::filesystem::path>&)>;
std::vector<std::string> checksums_of_files(const std::vector<std::filesystem::path>& paths);
std::vector<std::string> checksums_without_shards(const std::vector<std::filesystem::path>& paths);

/// The `checkpoints` folder of a run. A checkpoint is named `step-N` only while it is complete: it is renamed after it
/// is written and before it is removed, so a job may be killed at any moment. Its list of checksums is written first
/// and removed last, and shows which files are ringfuse's. A StorageError never counts as damage.
class CheckpointStore {
 public:
  static constexpr std::int64_t any_step = std::numeric_limits<std::int64_t>::max();

  static constexpr std::string_view diverged = "diverged";  ///< A prefix for `rename_with_prefix`.

  struct Damage {
    std::filesystem::path path;
    std::string reason;
  };

  struct SearchResult {
    std::optional<Checkpoint> intact;
    std::vector<Damage> damaged;  ///< Newer than `intact`, newest first.
  };

  explicit CheckpointStore(const std::filesystem::path& out, ComputeChecksums checksums = checksums_of_files)
      : folder_(out / "checkpoints"), checksums_(std::move(checksums)) {}

  const std::filesystem::path& folder() const { return folder_; }
  std::filesystem::path path_of(std::int64_t step) const;

  /// The checkpoints' steps, newest first. A user's own folder named `step-N` does not count.
  std::vector<std::int64_t> steps() const;

  /// Finds the newest intact checkpoint before that step. Throws InputError if it meets one from a newer release.
  SearchResult find_newest(std::int64_t before = any_step) const;

  /// The newest intact manifest before that step. It does not read or check the tensors.
  std::optional<Manifest> newest_manifest(std::int64_t before = any_step) const;

  /// Renames `step-N` to `PREFIX-step-N`, which no longer counts as a checkpoint. Returns the new path.
  std::filesystem::path rename_with_prefix(const std::filesystem::path& checkpoint, std::string_view prefix) const;

  /// Adds a checkpoint, and removes none. `before_commit` runs after the sync and before the rename, and may throw.
  void write(const Manifest& manifest, const CheckpointFiles& files, const std::function<void()>& before_commit) const;

  /// Which checkpoints may be removed: those of this run that hold no user's file, except the last healthy one.
  struct Retention {
    comm::Settings settings;
    std::int64_t healthy_until = any_step;
    bool keeps_newest = true;
  };

  /// Removes all but the newest `keep`.
  void prune(const Retention& retention, std::int64_t keep) const;

  /// Removes a `diverged-step-N`, else the oldest checkpoint, but never the only one. Returns whether it removed one.
  bool remove_oldest(const Retention& retention) const;

  /// Removes the `partial-N` folders that a killed job was writing or removing.
  void remove_partial() const;

 private:
  bool remove_if_own(const std::filesystem::path& path, std::int64_t step, const comm::Settings& settings) const;
  std::int64_t last_healthy_step(const Retention& retention) const;
  std::filesystem::path unused_partial_path(std::int64_t step) const;

  std::filesystem::path folder_;
  ComputeChecksums checksums_;
};

}  // namespace ringfuse::launch
