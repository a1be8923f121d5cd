#pragma once

#include <optional>
#include <string>

#include <ringfuse/comm/engine/engine.hpp>
#include <ringfuse/core/data/datasets/batch_reader.hpp>
#include <ringfuse/launch/config/run_config.hpp>
#include <ringfuse/launch/setup/device.hpp>

namespace ringfuse::launch {

/// What a rank computes and communicates with: its device and its engine.
class Runtime {
 public:
  /// Collective. Opens the device. The world outlives it.
  Runtime(comm::World& world, const RunConfig& config);

  /// Collective; call it once. It is a step of its own so that bad input is reported before NCCL takes seconds to
  /// connect.
  comm::Engine& start_engine();

  comm::World& world() const { return world_; }
  Device& device() const { return *rank_device_.device; }
  const RankDevice& rank_device() const { return rank_device_; }
  comm::Engine& engine() { return engine_.value(); }
  const data::ReadOptions& read_options() const { return read_options_; }

  /// What the gradients go through, as in "shared memory"; "none" for a single rank.
  std::string transport() const { return world_.size() > 1 ? engine_.value().description() : "none"; }

 private:
  comm::World& world_;
  CommConfig config_;
  RankDevice rank_device_;
  data::ReadOptions read_options_;
  std::optional<comm::Engine> engine_;
};

}  // namespace ringfuse::launch
