#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <span>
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
/// another name, and gets another before it is removed. So a job may be killed at any moment.
class CheckpointStore {
 public:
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

  /// The newest first.
  std::vector<std::int64_t> steps() const;

  /// Reads the newest checkpoint whose checksums hold. Throws InputError on meeting a newer release's.
  Search find_newest() const;

  /// The newest intact manifest, whatever state its tensors are in.
  std::optional<Manifest> newest_manifest() const;

  /// Renames it, so that it is neither in the way nor counted among those to keep. Returns the new path.
  std::filesystem::path set_aside(const std::filesystem::path& damaged) const;

  /// `before_commit` runs when all is on the disk, and may throw. After any failure, the store is as it was.
  void write(const Manifest& manifest, const CheckpointFiles& files, const std::function<void()>& before_commit) const;

  /// Removes all but the newest `keep`.
  void prune(std::int64_t keep) const;

  /// Removes what a killed job had half written or half removed.
  void sweep() const;

 private:
  Checkpoint read(std::int64_t step, bool with_tensors) const;

  std::filesystem::path folder_;
};

}  // namespace ringfuse::launch
