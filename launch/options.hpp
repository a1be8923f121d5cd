#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <ringfuse/core/dtype.hpp>
#include <ringfuse/models/catalog.hpp>

namespace ringfuse::launch {

enum class Job : std::uint8_t { train, eval };
enum class DeviceChoice : std::uint8_t { automatic, cpu, cuda };
enum class TransportChoice : std::uint8_t { automatic, mpi, nccl };
enum class ProgressStyle : std::uint8_t { automatic, bar, plain, none };

/// The flags of `train` and `eval`, checked one by one. What is unset follows from the model, the data or the ranks.
struct Options {
  const models::ModelKind* model = nullptr;
  std::string data;
  std::string out;
  std::string init;
  std::optional<std::int64_t> classes;

  DeviceChoice device = DeviceChoice::automatic;
  bool share_gpus = false;
  std::optional<std::int64_t> threads;
  DType amp = DType::fp16;
  std::optional<DType> wire;
  std::optional<double> loss_scale;
  std::optional<double> fusion_mib;
  TransportChoice transport = TransportChoice::automatic;
  bool nccl_chooses = false;

  std::optional<std::int64_t> batch_size;
  std::optional<std::int64_t> global_batch;
  std::int64_t accumulate = 1;
  std::optional<std::int64_t> epochs;
  std::optional<std::int64_t> steps;
  std::int64_t seed = 0;
  bool no_shuffle = false;

  std::string_view optimizer = "sgd";
  std::optional<double> learning_rate;
  std::optional<double> momentum;
  std::optional<double> weight_decay;
  std::optional<double> clip_norm;
  std::optional<std::string_view> schedule;
  std::optional<std::int64_t> warmup_steps;
  double min_learning_rate = 0;

  std::int64_t log_every = 50;
  ProgressStyle progress = ProgressStyle::automatic;

  std::int64_t global_batch_on(int ranks) const {
    return batch_size ? *batch_size * ranks : global_batch.value_or(model->recipe.global_batch);
  }
};

/// Throws InputError.
Options parse_options(Job job, const std::vector<std::string>& arguments);

std::string help_for(Job job);

}  // namespace ringfuse::launch
