#pragma once

#include <functional>
#include <optional>
#include <span>
#include <vector>

#include <ringfuse/comm/engine/engine.hpp>
#include <ringfuse/core/data/datasets/loader.hpp>
#include <ringfuse/launch/setup/workload.hpp>
#include <ringfuse/launch/train/host_array.hpp>
#include <ringfuse/launch/train/uploader.hpp>

namespace ringfuse::launch {

/// One rank's samples for a step, in the shapes of the form and in the data's own units.
struct HostSamples {
  HostArray inputs;
  HostArray targets;             ///< Or the labels, as [samples, 1].
  std::int32_t first_label = 0;  ///< The number of the first class.
};

/// Returns the samples, or throws InputError for a mistake in the program's arguments.
using DescribeSamples = std::function<HostSamples()>;

/// Makes batches of the samples that a program hands to a Trainer. It takes the place of the data loader.
class HostBatches {
 public:
  /// The engine and the workload outlive it.
  HostBatches(comm::Engine& engine, const Workload& workload, DType input_type);

  /// Collective. Checks and scales the samples, and queues their copies to the device. Returns nothing if no rank has a
  /// target or a label. Throws a JobError if any rank's samples are invalid.
  std::optional<data::Batch> upload(const DescribeSamples& describe);

  /// The model's input for a prediction. Throws InputError for invalid values.
  Tensor upload_inputs(const HostArray& inputs);

  /// Writes the model's outputs in the targets' units.
  void write_outputs(std::span<const float> values, const HostArray& outputs) const;

 private:
  /// What each rank tells the others.
  struct Counts {
    std::int64_t samples = 0;  ///< -1 if they are invalid, so that a valid step needs no second message.
    std::int64_t missing_targets = 0;
  };

  std::span<const float> read_inputs(const HostArray& inputs);
  std::span<const float> read_targets(const HostArray& targets, std::int64_t& missing);
  std::span<const std::int32_t> read_labels(const HostSamples& samples);
  std::vector<Counts> gather_counts(Counts own);

  comm::Engine& engine_;
  const Workload& workload_;
  DType input_type_;
  data::Normalization input_scale_;
  data::Normalization target_scale_;
  std::vector<float> inputs_;
  std::vector<float> targets_;
  std::vector<std::int32_t> labels_;
  Uploader uploader_;
};

}  // namespace ringfuse::launch
