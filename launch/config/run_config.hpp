#pragma once

#include <ringfuse/launch/config/checkpoint_config.hpp>
#include <ringfuse/launch/config/comm_config.hpp>
#include <ringfuse/launch/config/data_config.hpp>
#include <ringfuse/launch/config/device_config.hpp>
#include <ringfuse/launch/config/loop_config.hpp>
#include <ringfuse/launch/config/loss_config.hpp>
#include <ringfuse/launch/config/memory_config.hpp>
#include <ringfuse/launch/config/model_config.hpp>
#include <ringfuse/launch/config/optimizer_config.hpp>
#include <ringfuse/launch/config/output_config.hpp>
#include <ringfuse/launch/config/precision_config.hpp>
#include <ringfuse/launch/config/registry.hpp>
#include <ringfuse/launch/config/seed.hpp>

namespace ringfuse::launch {

/// All settings of a run, as cli/ has parsed and checked them. What is unset follows later from the model, the data or
/// the ranks. Only code that assembles a run takes all of it; every other part takes the sections that it reads.
struct RunConfig {
  const Registry* registry = &Registry::built_in();
  Seed seed;
  ModelConfig model;
  DataConfig data;
  LossConfig loss;
  OptimizerConfig optimizer;
  PrecisionConfig precision;
  LoopConfig loop;
  MemoryConfig memory;
  DeviceConfig device;
  CommConfig comm;
  CheckpointConfig checkpoint;
  OutputConfig output;
};

}  // namespace ringfuse::launch
