#pragma once

#include <filesystem>

#include <ringfuse/core/data/sampler.hpp>
#include <ringfuse/launch/setup/workload.hpp>
#include <ringfuse/optim/distributed_optimizer.hpp>
#include <ringfuse/optim/schedule.hpp>

namespace ringfuse::launch {

/// The training settings with every default filled in, for this workload and these ranks.
struct TrainingPlan {
  TrainingPlan(const RunConfig& config, const Workload& workload, const comm::World& world, std::int64_t global_batch);

  std::int64_t steps() const { return schedule.total_steps; }
  std::int64_t epochs() const { return divide_up(steps(), sampler.steps_per_epoch()); }

  /// The samples in a step that is not the short end of an epoch.
  std::int64_t full_batch() const { return sampler.positions(0).size; }

  data::Sampler sampler;
  models::Recipe recipe;
  Hyperparameters hyperparameters;
  optim::Schedule schedule;
  optim::DistributedOptions distributed;
  bool has_dataset;                ///< False for a Trainer, whose program decides the batches.
  std::int64_t eval_every = 0;     ///< The steps between validations; 0 if there is only the last.
  bool statistics_differ = false;  ///< Whether each rank has batch norm statistics of its own.
  /// The run's settings: all that decides its result, beyond rounding. Ranks, threads, micro-batches and buckets do
  /// not, unless there is batch norm. Checkpoints and run.json store these names and values.
  comm::Settings identity;
  std::filesystem::path out;
};

/// The model's recipe, or that for a regression.
models::Recipe choose_recipe(const RunConfig& config, const Workload& workload, std::int64_t steps_per_epoch);

/// A logit's gradient is about 1 / (tokens * classes). Returns the loss scale, a power of two, that lifts it to 2^-18.
/// At a sixteenth of that scale, fp16 loses the tail of the softmax, which biases all gradients.
double loss_scale_for(std::int64_t samples, const Workload& workload);

}  // namespace ringfuse::launch
