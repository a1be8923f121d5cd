#pragma once

#include <cstdint>
#include <string>

#include <ringfuse/launch/config/run_config.hpp>
#include <ringfuse/launch/setup/workload.hpp>

namespace ringfuse::launch {

/// The peak memory of the rank that needs most, in bytes: host memory on the CPU, else the GPU's.
struct MemoryEstimate {
  std::int64_t parameters = 0;  ///< Their number.
  std::int64_t weights = 0;
  std::int64_t gradients = 0;
  std::int64_t optimizer = 0;
  std::int64_t activations = 0;  ///< With the buckets in flight.
  std::int64_t checkpoint = 0;   ///< Rank 0's copy, without sharding.
  std::int64_t program = 0;      ///< The process and its libraries, with their workspaces and batches.

  std::int64_t total() const { return weights + gradients + optimizer + activations + checkpoint + program; }

  void for_each_kind(const auto& visit) const {
    visit("weights", weights);
    visit("gradients", gradients);
    visit("optimizer", optimizer);
    visit("activations", activations);
    visit("checkpoint", checkpoint);
    visit("program", program);
  }
};

/// The settings that trade time for memory.
struct MemorySettings {
  int ranks = 1;
  int zero = 0;
  bool recomputes = false;
  std::int64_t accumulate = 1;

  bool operator==(const MemorySettings&) const = default;
};

/// Runs a job's training steps on the meta device, through the code that a real rank runs, and counts the bytes.
class MemoryEstimator {
 public:
  /// It copies what it needs of the workload, whose model need not exist yet.
  MemoryEstimator(const RunConfig& config, const Workload& workload, bool is_on_gpu, int ranks);

  /// As the flags have them.
  const MemorySettings& settings() const { return settings_; }

  /// The most samples that a rank has in a step.
  std::int64_t batch_on(int ranks) const { return divide_up(global_batch_, ranks); }

  MemoryEstimate estimate(const MemorySettings& settings) const;

 private:
  RunConfig config_;
  models::ModelKind kind_;
  models::Blueprint plan_;
  models::Recipe recipe_;
  std::shared_ptr<Device> meta_;  ///< One for all dry runs, since a program's own model may keep tensors between them.
  bool is_on_gpu_;
  bool validates_;
  MemorySettings settings_;
  std::int64_t global_batch_;
  std::int64_t resident_bytes_;  ///< Of this process, with the data open.
};

}  // namespace ringfuse::launch
