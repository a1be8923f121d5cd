#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <ringfuse/launch/checkpoint/disk_room.hpp>
#include <ringfuse/launch/checkpoint/starting_point.hpp>
#include <ringfuse/launch/output/folder_lock.hpp>
#include <ringfuse/launch/output/record.hpp>
#include <ringfuse/launch/output/result_files.hpp>

namespace ringfuse::launch {

/// The folder of `--out`, held by one live job at a time. A run is known by its settings: the folder is refused if it
/// has results of a run with others, unless that run can go on under these. One rank uses it.
class RunFolder {
 public:
  enum class State : std::uint8_t { fresh, interrupted, finished };

  /// Creates and locks the folder, and reads the checkpoint to start from. Throws InputError if it is unwritable, in
  /// use or another run's, or has only damaged checkpoints.
  explicit RunFolder(RunRequest request);

  /// A finished run that is asked to go on for longer counts as interrupted.
  State state() const { return state_; }
  std::filesystem::path path_of(std::string_view name) const { return request_.path / name; }
  const CheckpointStore& checkpoints() const { return checkpoints_; }

  /// Hands over what the constructor found.
  StartingPoint take_starting_point() { return std::move(start_); }

  /// Writes run.json, and cuts metrics.jsonl off after this step. A summary of a shorter run gets another name.
  void start_training(std::int64_t steps_done = 0);

  /// Appends a line to metrics.jsonl. It throws only FolderLost.
  void log(const Record& line);
  io::LogFile& metrics() { return *metrics_; }
  io::LogFile::Pause logs_are_paused() const { return room_.logs_are_paused(); }

  /// Adds it and removes old ones; on a full disk, the other way round. Returns a warning, or nothing. While this runs
  /// on another thread, nothing below may be called.
  std::string save_checkpoint(const Manifest& manifest, const CheckpointFiles& files);

  /// Lets a command with gentler settings go back to before that step. Returns the advice on that.
  std::string note_divergence(std::int64_t healthy_until);

  /// For a file that is not worth a run. Returns why it was not written, or nothing.
  std::string save_if_possible(std::string_view name, std::string text) const;

  // These keep under another name what they find in their way, and return a warning if it is not this run's.
  std::string save(std::string_view name, std::string_view text);
  std::string save_weights(std::int64_t bytes, const std::function<void(const io::BeforeCommit&)>& write);

  /// Writes summary.json, which marks the run as finished.
  std::string finish(Record summary);

 private:
  bool is_finished() const;
  State inspect();
  std::optional<RunFile> check_results(bool has_checkpoints) const;
  std::filesystem::path name_for_earlier_weights() const;
  void write_run_file();
  void prune(std::int64_t healthy_until) const;
  void write_making_room(const std::filesystem::path& path, std::string_view text);
  Record with_identity(Record record) const;

  RunRequest request_;
  CheckpointStore checkpoints_;
  DiskRoom room_;
  StartingPoint start_;
  State state_ = State::finished;
  std::int64_t keep_ = 0;
  std::optional<std::int64_t> diverged_after_;  ///< The last healthy step, until there is a new checkpoint.
  std::int64_t healthy_until_ = 0;              ///< As of the latest checkpoint.
  std::optional<FolderLock> lock_;
  std::unique_ptr<io::LogFile> metrics_;
};

/// For any rank that can see the folder. It lets the run go on with the image replaced or skipped.
void note_corrupt_image(const std::filesystem::path& out);

/// Collective. Opens the folder on rank 0 and returns null on the others. `finished` is set on all.
std::unique_ptr<RunFolder> open_run_folder(comm::World& world, const RunRequest& request, bool& finished);

}  // namespace ringfuse::launch
