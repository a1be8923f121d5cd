#pragma once

#include <span>
#include <vector>

#include <ringfuse/comm/engine/engine.hpp>
#include <ringfuse/core/data/datasets/loader.hpp>
#include <ringfuse/core/data/own_samples.hpp>
#include <ringfuse/launch/train/uploader.hpp>

namespace ringfuse::launch {

/// One rank's samples for a step, in host memory. Either `targets` or `labels` is empty.
struct HostSamples {
  std::span<const float> inputs;
  std::span<const float> targets{};
  std::span<const std::int32_t> labels{};
};

/// Makes batches of the samples that a program hands to a Trainer. It takes the place of the data loader.
class HostBatches {
 public:
  /// The engine outlives it.
  HostBatches(comm::Engine& engine, SampleForm form, DType input_type)
      : engine_(engine), form_(std::move(form)), input_type_(input_type), uploader_(engine.device()) {}

  /// Collective. Checks the samples, and returns each rank's count. Throws a JobError if any rank's are invalid.
  std::vector<std::int64_t> gather_counts(const HostSamples& samples);

  /// Queues the copies to the device.
  data::Batch upload(const HostSamples& samples, std::span<const std::int64_t> counts);

  /// The shape of a batch of these inputs. Throws InputError unless they are whole samples.
  Shape shape_of(std::span<const float> inputs) const;

 private:
  comm::Engine& engine_;
  SampleForm form_;
  DType input_type_;
  Uploader uploader_;
};

}  // namespace ringfuse::launch
