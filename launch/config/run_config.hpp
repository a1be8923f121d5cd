#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <ringfuse/comm/algorithm.hpp>
#include <ringfuse/comm/buckets/bucket_plan.hpp>
#include <ringfuse/comm/collective.hpp>
#include <ringfuse/core/autocast.hpp>
#include <ringfuse/core/data/request.hpp>
#include <ringfuse/core/dtype.hpp>
#include <ringfuse/launch/cli/command_line.hpp>
#include <ringfuse/launch/config/registry.hpp>

namespace ringfuse::launch {

enum class Job : std::uint8_t { train, eval, bench_exchange, bench_collectives, bench_input, doctor, bench_train };
inline constexpr std::array all_jobs{Job::train,       Job::eval,   Job::bench_exchange, Job::bench_collectives,
                                     Job::bench_input, Job::doctor, Job::bench_train};

constexpr std::string_view name_of(Job job) {
  constexpr std::array names{"train",       "eval",   "bench exchange", "bench collectives",
                             "bench input", "doctor", "bench train"};
  return names[static_cast<std::size_t>(job)];
}

constexpr bool reads_data(Job job) {
  return job != Job::bench_exchange && job != Job::bench_collectives && job != Job::doctor;
}

inline constexpr std::array<std::string_view, 4> optimizer_names{"sgd", "adamw", "lamb", "lars"};
inline constexpr std::array<std::string_view, 3> schedule_names{"constant", "linear", "cosine"};

enum class DeviceChoice : std::uint8_t { automatic, cpu, cuda };
enum class TransportChoice : std::uint8_t { automatic, mpi, nccl };
enum class ProgressStyle : std::uint8_t { automatic, bar, plain, none };
enum class OptLevel : std::uint8_t { o0, o1, o2, o3 };

/// What `--seed` decides. Each use has a generator of its own. The numbers are part of what a seed means: keep them.
enum class SeedUse : std::uint8_t {
  weights = 0,
  sample_order = 1,
  synthetic_training = 2,
  synthetic_held_out = 3,
  dropout = 4,
  augmentation = 5
};

struct SizeOption {
  std::string_view name;
  std::int64_t models::ModelSize::*field;
};
inline constexpr std::array size_options{
    SizeOption{"depth", &models::ModelSize::depth}, SizeOption{"width", &models::ModelSize::width},
    SizeOption{"heads", &models::ModelSize::heads}, SizeOption{"context", &models::ModelSize::context}};

struct BenchOptions {
  std::vector<std::string_view> workloads;
  std::string_view path = "plan";

  std::vector<comm::Collective> collectives;
  DType type = DType::fp32;
  std::int64_t min_bytes = 8;
  std::int64_t max_bytes = std::int64_t{32} << 20;
  std::int64_t factor = 4;

  double seconds = 0;
  std::int64_t dropped_steps = 10;
  bool json = false;
};

struct TimelineOptions {
  static constexpr std::int64_t usual_steps = 50;

  std::string path;  ///< Empty for none.
  std::optional<std::int64_t> first_step;
  std::optional<std::int64_t> last_step;
};

struct CheckpointOptions {
  bool is_off = false;
  std::int64_t every_steps = 0;  ///< 0 is never, as for the next.
  double every_minutes = 10;
  static constexpr std::int64_t fewest_kept = 2;
  std::optional<std::int64_t> keep;
  bool blocks = false;
  std::optional<double> time_limit;  ///< In seconds.
};

struct DoctorOptions {
  double slow_below = 0.6;
  double min_gigabits = 0;
  bool json = false;
};

/// The flags of a command, checked one by one. What is unset follows from the model, the data or the ranks.
struct Options {
  const Registry* registry = &Registry::built_in();
  const models::ModelKind* model = nullptr;
  std::string data;
  std::optional<SampleForm> fed_samples;  ///< Of a Trainer, which has no data set.
  std::string out;
  std::string init;
  std::optional<std::int64_t> classes;
  std::string class_names;  ///< A file.
  std::optional<std::int64_t> sequence_length;
  models::ModelSize size;
  double dropout = 0;
  double label_smoothing = 0;
  bool sync_batch_norm = false;
  bool new_classifier = false;
  std::vector<std::string> freeze;
  std::vector<std::string> train_only;

  data::Request reading;
  data::ImageRequest images;  ///< With the next two settled into it.
  std::optional<std::int64_t> crop_padding;
  data::Normalization stated_normalization;
  std::optional<std::int64_t> workers;

  std::optional<DType> stated_amp;
  DType amp = DType::fp16;  ///< From `stated_amp` and `opt_level`.
  std::optional<OptLevel> opt_level;
  std::vector<std::pair<Op, Precision>> autocast_overrides;
  bool tf32 = false;
  std::optional<double> loss_scale;
  std::optional<double> static_loss_scale;
  bool gradient_ranges = false;
  std::optional<double> peak_teraflops;

  DeviceChoice device = DeviceChoice::automatic;
  bool share_gpus = false;
  std::optional<std::int64_t> threads;
  std::optional<DType> wire;
  std::optional<double> fusion_mib;
  TransportChoice transport = TransportChoice::automatic;
  bool nccl_chooses = false;
  comm::Algorithm algorithm = comm::Algorithm::automatic;
  std::optional<std::int64_t> check_replicas;
  std::optional<double> stall_timeout;
  bool runs_alone = false;

  std::optional<std::int64_t> batch_size;
  std::optional<std::int64_t> global_batch;
  std::optional<std::int64_t> kept_global_batch;  ///< Of the run that is resumed; it overrides `batch_size`.
  std::int64_t accumulate = 1;
  std::optional<std::int64_t> epochs;
  std::optional<std::int64_t> steps;
  std::int64_t seed = 0;
  bool no_shuffle = false;

  std::optional<std::string_view> optimizer;
  std::optional<double> learning_rate;
  std::optional<std::int64_t> learning_rate_base_batch;
  std::optional<double> momentum;
  bool nesterov = false;
  std::optional<double> trust_coefficient;
  std::optional<double> beta1;
  std::optional<double> beta2;
  std::optional<double> epsilon;
  std::optional<double> weight_decay;
  std::optional<double> clip_norm;
  std::optional<std::string_view> schedule;
  std::optional<std::int64_t> warmup_steps;
  double min_learning_rate = 0;

  std::int64_t log_every = 50;
  ProgressStyle progress = ProgressStyle::automatic;

  bool no_tensorboard = false;

  TimelineOptions timeline;
  CheckpointOptions checkpoints;
  BenchOptions bench;
  DoctorOptions doctor;

  comm::BucketOptions fusion(DType usual_wire) const {
    comm::BucketOptions chosen{.wire = wire.value_or(usual_wire)};
    if (fusion_mib) chosen.bucket_bytes = static_cast<std::int64_t>(*fusion_mib * (1 << 20));
    return chosen;
  }

  AutocastPolicy autocast() const {
    AutocastPolicy policy = opt_level > OptLevel::o1 ? AutocastPolicy::all_half(amp) : AutocastPolicy(amp);
    for (const auto& [op, precision] : autocast_overrides) policy.set(op, precision);
    return policy;
  }

  /// What the loader gives images as: the type that the first layer wants.
  DType image_type() const {
    const AutocastPolicy policy = autocast();
    return policy.type_for(Op::conv2d, amp) == amp && policy.type_for(Op::linear, amp) == amp ? amp : DType::fp32;
  }

  Random random_for(SeedUse use) const { return Random(seed).fork(static_cast<std::uint64_t>(use)); }

  std::int64_t global_batch_on(int ranks) const {
    if (kept_global_batch) return *kept_global_batch;
    return batch_size ? *batch_size * ranks : global_batch.value_or(model->recipe.global_batch);
  }
};

/// Throws InputError.
Options parse_options(Job job, const std::vector<std::string>& arguments,
                      const Registry& registry = Registry::built_in());

/// The same for a Trainer of the registry's first model.
Options parse_trainer_options(const Registry& registry, const SampleForm& form,
                              const std::vector<std::string>& arguments);

/// A command's flags, which write to `options`.
CommandLine command_line(Job job, Options& options);

}  // namespace ringfuse::launch
