#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <ringfuse/comm/algorithm.hpp>
#include <ringfuse/comm/collective.hpp>
#include <ringfuse/comm/fusion_plan.hpp>
#include <ringfuse/core/dtype.hpp>
#include <ringfuse/models/catalog.hpp>

namespace ringfuse::launch {

enum class Job : std::uint8_t { train, eval, bench_exchange, bench_collectives };
inline constexpr std::array all_jobs{Job::train, Job::eval, Job::bench_exchange, Job::bench_collectives};

constexpr std::string_view name_of(Job job) {
  constexpr std::array names{"train", "eval", "bench exchange", "bench collectives"};
  return names[static_cast<std::size_t>(job)];
}

enum class DeviceChoice : std::uint8_t { automatic, cpu, cuda };
enum class TransportChoice : std::uint8_t { automatic, mpi, nccl };
enum class ProgressStyle : std::uint8_t { automatic, bar, plain, none };

struct BenchOptions {
  std::vector<std::string_view> workloads;
  std::string_view path = "plan";

  std::vector<comm::Collective> collectives;
  DType type = DType::fp32;
  std::int64_t min_bytes = 8;
  std::int64_t max_bytes = std::int64_t{32} << 20;
  std::int64_t factor = 4;

  double seconds = 0;
  bool json = false;
};

/// The flags of a command, checked one by one. What is unset follows from the model, the data or the ranks.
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
  comm::Algorithm algorithm = comm::Algorithm::automatic;
  std::optional<std::int64_t> check_replicas;
  std::optional<double> stall_timeout;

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

  BenchOptions bench;

  comm::FusionOptions fusion(DType usual_wire) const {
    comm::FusionOptions chosen{.wire = wire.value_or(usual_wire)};
    if (fusion_mib) chosen.bucket_bytes = static_cast<std::int64_t>(*fusion_mib * (1 << 20));
    return chosen;
  }

  std::int64_t global_batch_on(int ranks) const {
    return batch_size ? *batch_size * ranks : global_batch.value_or(model->recipe.global_batch);
  }
};

/// Throws InputError.
Options parse_options(Job job, const std::vector<std::string>& arguments);

std::string help_for(Job job);

}  // namespace ringfuse::launch
