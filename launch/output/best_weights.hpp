#pragma once

#include <cmath>
#include <cstdint>
#include <string>
#include <vector>

#include <ringfuse/core/io/safetensors.hpp>
#include <ringfuse/core/stopwatch.hpp>
#include <ringfuse/launch/output/progress.hpp>
#include <ringfuse/launch/output/run_folder.hpp>

namespace ringfuse::launch {

/// Keeps best.safetensors, on rank 0. The file records its own step and loss, and only a lower loss replaces it. So it
/// survives a job that resumes from an earlier step.
///
/// Where validations follow each other faster than the file can be written, or the write fails or would take the room
/// of a checkpoint, the weights wait in host memory. A failure is only a warning.
class BestWeights {
 public:
  struct Score {
    std::int64_t step = 0;  ///< 0 if there is no file.
    double loss = INFINITY;
  };

  /// The references outlive it. `metadata` is that of the run's weight files.
  BestWeights(const RunFolder& folder, Progress& progress, io::Metadata metadata, const comm::Settings& settings,
              std::int64_t checkpoint_bytes);

  /// Takes the tensors' present values, if the loss is lower than any so far. Without `may_wait` they are written now
  /// or never, since a rank with a shard has no room for them.
  void offer(Score score, std::vector<io::TensorToSave> tensors, bool may_wait);

  /// They write the weights that wait in memory, if any; the second only if that costs little of the run's time.
  void flush();
  void flush_if_cheap();

  /// Like `flush`, once no checkpoint follows.
  void finish();

  /// What the file holds.
  const Score& saved() const { return saved_; }

 private:
  Score score_in_file() const;
  bool leaves_room_for_checkpoints() const;
  void warn_once(std::string_view cause);

  const RunFolder& folder_;
  Progress& progress_;
  std::filesystem::path path_;
  io::Metadata metadata_;
  std::int64_t checkpoint_bytes_;
  Score saved_;
  Score lowest_;
  std::vector<io::TensorToSave> waiting_;
  double seconds_per_write_ = 0;
  Stopwatch since_write_;
  bool may_wait_ = true;
  bool has_warned_ = false;
};

}  // namespace ringfuse::launch
