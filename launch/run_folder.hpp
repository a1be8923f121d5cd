#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>

#include <ringfuse/core/io/file.hpp>
#include <ringfuse/launch/checkpoint/store.hpp>
#include <ringfuse/launch/folder_lock.hpp>
#include <ringfuse/launch/record.hpp>

namespace ringfuse::launch {

/// What a command asks of its folder.
struct RunRequest {
  std::filesystem::path path;
  comm::Settings settings;
  bool warmup_follows_length = false;
};

/// The folder of `--out`, held by one live job at a time. A run is known by its settings: the folder is refused if it
/// has results of a run with others, unless that run can go on under these. One rank uses it.
class RunFolder {
 public:
  enum class State : std::uint8_t { fresh, interrupted, finished };

  /// Creates and locks the folder, and reads its newest intact checkpoint. Throws InputError if it is unwritable, in
  /// use or another run's, or has only damaged checkpoints.
  explicit RunFolder(RunRequest request);

  /// A finished run that is asked to go on for longer counts as interrupted.
  State state() const { return state_; }
  std::filesystem::path weights_path() const;
  std::filesystem::path ranges_path() const;
  std::filesystem::path classes_path() const;
  std::filesystem::path summary_path() const;
  std::filesystem::path accounts_path() const;
  std::filesystem::path events_path() const;
  const CheckpointStore& checkpoints() const { return checkpoints_; }

  /// Hands over what the constructor found.
  CheckpointStore::Search take_search() { return std::move(search_); }

  /// Writes run.json, and cuts metrics.jsonl off after this step. A summary of a shorter run gets another name.
  void start_training(std::int64_t steps_done = 0);

  /// Appends a line to metrics.jsonl in one write. If that throws, the file keeps only its whole lines.
  void log(const Record& line);

  /// Checks that the folder is still this job's, and syncs the log. Any thread may call it.
  void prepare_commit() const;

  /// Writes summary.json, which marks the run as finished.
  void finish(Record summary) const;

 private:
  bool is_finished() const;
  State inspect();
  void find_checkpoint();
  Record with_identity(Record record) const;

  RunRequest request_;
  CheckpointStore checkpoints_;
  CheckpointStore::Search search_;
  State state_ = State::finished;
  std::optional<FolderLock> lock_;
  std::unique_ptr<io::File> metrics_;
  std::int64_t metrics_bytes_ = 0;
};

/// Collective. Opens the folder on rank 0 and returns null on the others. `finished` is set on all.
std::unique_ptr<RunFolder> open_run_folder(comm::World& world, const RunRequest& request, bool& finished);

}  // namespace ringfuse::launch
