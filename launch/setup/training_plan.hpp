#pragma once

#include <cstdint>
#include <filesystem>

#include <ringfuse/core/data/sampler.hpp>
#include <ringfuse/launch/setup/optimizer.hpp>
#include <ringfuse/launch/setup/workload.hpp>
#include <ringfuse/optim/distributed_optimizer.hpp>
#include <ringfuse/optim/schedule.hpp>

namespace ringfuse::launch {

/// The options of `train` with every default filled in, for this data and these ranks.
struct TrainingPlan {
  TrainingPlan(const Options& options, const Workload& workload, const comm::World& world);

  std::int64_t steps() const { return schedule.total_steps; }
  std::int64_t epochs() const { return divide_up(steps(), sampler.steps_per_epoch()); }

  data::Sampler sampler;
  OptimizerChoice optimizer;
  optim::Schedule schedule;
  optim::DistributedOptions distributed;
  bool statistics_differ = false;  ///< Batch norm's, between the ranks.

  /// All that decides the result, beyond rounding. Ranks, threads, micro-batches and buckets do not, batch norm aside.
  comm::Settings identity;
  std::filesystem::path out;
};

/// The power of two at which a mean loss over so many samples gives a class of average likelihood a gradient of 2^-18.
/// From a sixteenth of that, fp16 loses the tail of the softmax, which biases all gradients.
double loss_scale_for(std::int64_t samples, const Workload& workload);

}  // namespace ringfuse::launch
