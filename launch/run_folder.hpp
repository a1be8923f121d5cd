#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>

#include <ringfuse/core/io/file.hpp>
#include <ringfuse/launch/record.hpp>

namespace ringfuse::launch {

/// The folder of `--out`, held by one live job at a time. A run is known by its settings: the folder is refused if it
/// has results of a run with others. One rank uses it.
class RunFolder {
 public:
  enum class State : std::uint8_t { fresh, interrupted, finished };

  /// Creates and locks the folder. Throws InputError if it is unwritable, in use, or another run's.
  RunFolder(std::filesystem::path path, comm::Settings settings);
  ~RunFolder();

  State state() const { return state_; }
  std::filesystem::path weights_path() const;
  std::filesystem::path ranges_path() const;
  std::filesystem::path classes_path() const;
  std::filesystem::path summary_path() const;

  /// Writes run.json and an empty metrics.jsonl.
  void start_training();

  /// Appends a line to metrics.jsonl in one write. If that throws, the file keeps only its whole lines.
  void log(const Record& line);

  /// Writes summary.json, which marks the run as finished.
  void finish(Record summary) const;

 private:
  State inspect() const;
  void require_same_run(const std::filesystem::path& file) const;
  void lock();
  Record with_identity(Record record) const;

  std::filesystem::path path_;
  comm::Settings settings_;
  State state_;
  std::unique_ptr<io::File> lock_;
  std::unique_ptr<io::File> metrics_;
  std::int64_t metrics_bytes_ = 0;
};

/// Collective. Opens the folder on rank 0 and returns null on the others. `finished` is set on all.
std::unique_ptr<RunFolder> open_run_folder(comm::World& world, const std::filesystem::path& path,
                                           const comm::Settings& settings, bool& finished);

}  // namespace ringfuse::launch
