#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include <ringfuse/launch/checkpoint/disk_full_handler.hpp>
#include <ringfuse/launch/output/folder_lock.hpp>
#include <ringfuse/launch/output/folder_state.hpp>
#include <ringfuse/launch/output/json_record.hpp>
#include <ringfuse/launch/output/model_files.hpp>
#include <ringfuse/launch/output/result_files.hpp>
#include <ringfuse/launch/output/weight_files.hpp>

namespace ringfuse::launch {

/// Writes a run's results and checkpoints to --out, and keeps other jobs out of it. Only rank 0 has one.
class RunFolder {
 public:
  /// Creates and locks the folder, and reads the checkpoint to resume from. Throws InputError if it is unwritable, in
  /// use or another run's, or has only damaged checkpoints.
  explicit RunFolder(RunRequest request);

  /// The state in which the constructor found the run.
  RunState state() const { return state_.run; }
  std::filesystem::path path_of(std::string_view name) const { return request_.path / name; }
  const CheckpointStore& checkpoints() const { return checkpoints_; }

  /// Throws FolderLost if another job has taken the folder over.
  void require_lock() const { lock_->require_held(); }

  /// Moves out the checkpoint that the constructor has read.
  ResumePoint take_resume_point() { return std::move(state_.resume_point); }

  /// Writes run.json, truncates metrics.jsonl after this step, and renames the summary of a shorter run.
  void start_training(std::int64_t steps_done = 0);

  /// Opens validation.jsonl, truncated after this step.
  void start_validation(std::int64_t last_step);

  /// Writes run.json. Throws InputError if a user's file has `name`, that of the predictions.
  void start_predicting(std::string_view name);

  /// Names the files that are saved with the first weights or checkpoint; not sooner, since a run that fails at once
  /// must leave the folder free. A user's file that is in the way is an InputError, or, once the run has begun, one of
  /// the warnings.
  std::vector<std::string> set_model_files(ModelFiles files);

  /// Writes those that are not there yet. Thread-safe.
  void save_model_files() const;

  /// They append a line to metrics.jsonl and to validation.jsonl, and throw only FolderLost.
  void log(const JsonRecord& line);
  void log_validation(const JsonRecord& line);
  std::vector<io::LogFile*> logs() const;
  io::LogFile::Pause logs_are_paused() const { return disk_full_.logs_are_paused(); }

  /// Writes a checkpoint and then removes old ones; on a full disk it removes one first. Returns a warning, or an empty
  /// string. While it runs on another thread, no method below may be called.
  std::string save_checkpoint(const Manifest& manifest, const CheckpointFiles& files);

  /// Records in run.json that a lower --lr may roll back to before this step. Returns that advice, to append to a
  /// message.
  std::string record_divergence(std::int64_t healthy_until);

  /// For a file whose failure must not end the run. Returns why it was not written, or an empty string.
  std::string save_if_possible(std::string_view name, std::string text) const;

  // Both rename a user's file that is in the way, and return a warning about it. Earlier weights are renamed too.
  std::string save(std::string_view name, std::string_view text);
  std::string save_weights(const WeightFiles& files);

  /// Writes summary.json, which marks the run as finished.
  std::string finish(JsonRecord summary);

 private:
  std::filesystem::path name_for_earlier_weights() const;
  void write_run_file();
  void prune(std::int64_t healthy_until) const;
  void write_freeing_space(const std::filesystem::path& path, std::string_view text);
  JsonRecord with_version_and_settings(JsonRecord record) const;

  RunRequest request_;
  CheckpointStore checkpoints_;
  DiskFullHandler disk_full_;
  FolderState state_;  ///< As found on opening, and kept up to date by each write.
  ModelFiles model_files_;
  mutable std::mutex model_files_mutex_;
  std::optional<FolderLock> lock_;
  std::unique_ptr<io::LogFile> metrics_;
  std::unique_ptr<io::LogFile> validations_;
};

/// Leaves the marker that lets the run resume with the image replaced or skipped. Any rank that sees --out may call it.
void record_corrupt_image(const std::filesystem::path& out);

/// Collective. Opens the folder on rank 0 and returns null on the others. `finished` is set on all. With `is_shared`,
/// all ranks must see the folder, and they share the reading of its checksums.
std::unique_ptr<RunFolder> open_run_folder(comm::World& world, RunRequest request, bool& finished,
                                           bool is_shared = false);

}  // namespace ringfuse::launch
