#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <numeric>
#include <string>
#include <vector>

// A job's step-time breakdown and memory use, as in accounts.json. The names in each `fields` are a released format.

namespace ringfuse::comm {

enum class StepPhase : std::uint8_t { input, forward, backward, communication, waiting, optimizer, checkpoint, other };
inline constexpr std::array phase_names{"input",   "forward",   "backward",   "communication",
                                        "waiting", "optimizer", "checkpoint", "other"};
inline constexpr std::array phase_titles{
    "input wait", "forward",    "backward", "non-overlapped communication", "waiting for slower ranks",
    "optimizer",  "checkpoint", "other"};

/// A value for each phase of a step, usually in seconds.
struct StepBreakdown {
  std::array<double, phase_names.size()> values{};

  double& operator[](StepPhase phase) { return values[static_cast<std::size_t>(phase)]; }
  double operator[](StepPhase phase) const { return values[static_cast<std::size_t>(phase)]; }
  double sum() const { return std::accumulate(values.begin(), values.end(), 0.0); }
  double forward_backward() const { return (*this)[StepPhase::forward] + (*this)[StepPhase::backward]; }

  /// The time outside the all-reduce, which other ranks may have to wait for.
  double local_work() const { return sum() - (*this)[StepPhase::communication] - (*this)[StepPhase::waiting]; }

  static void fields(auto& self, const auto& visit) {
    for (std::size_t phase = 0; phase < phase_names.size(); ++phase) visit(phase_names[phase], self.values[phase]);
  }
};

/// Whether a rank had its cores to itself.
struct CoreUse {
  double wait = 0;            ///< The fraction of the time in which its training thread could run, but had no core.
  double wait_computing = 0;  ///< The part of `wait` outside its waits for other ranks. Only in a study.
  double other_load = 0;      ///< How many of its cores other programs kept busy.

  static void fields(auto& self, const auto& visit) {
    visit("wait", self.wait);
    visit("wait_computing", self.wait_computing);
    visit("other_load", self.other_load);
  }
};

/// One rank's mean step.
struct RankProfile {
  std::string host;
  double samples = 0;
  StepBreakdown seconds;
  double reading = 0;         ///< The seconds that its data workers take for a batch. They overlap the phases.
  std::int64_t peak_rss = 0;  ///< The process's peak resident set, in bytes; 0 if it is not known.
  CoreUse cores{};

  /// The wait for input, plus the part of it that shows as communication. Data workers that are busy for most of a step
  /// set its pace. If they share cores with the engine, they delay the all-reduce and have the batch ready at its end.
  double total_input_wait() const;

  static void fields(auto& self, const auto& visit) {
    visit("host", self.host);
    visit("samples", self.samples);
    visit("seconds", self.seconds);
    visit("reading_s", self.reading);
    visit("peak_rss_bytes", self.peak_rss);
    visit("cores", self.cores);
  }
};

struct BucketProfile {
  std::int64_t bytes = 0;  ///< On the wire.
  double lead = 0;         ///< The seconds of backward that were left when it was full.

  static void fields(auto& self, const auto& visit) {
    visit("bytes", self.bytes);
    visit("lead_s", self.lead);
  }
};

/// One collective of a typical step. Its times are fractions of the step's time outside communication.
struct Transfer {
  static constexpr double never = -1;

  std::string collective;
  std::int64_t bytes = 0;  ///< On the wire. Of an all-gather or a reduce-scatter, the whole array.
  std::int64_t ranks = 1;  ///< This and the next describe the group that runs it.
  std::int64_t nodes = 1;
  double submitted = 0;
  double needed = never;  ///< When the program waits for it. From 1 on, that is in the next step.
  bool is_in_forward = false;

  static void fields(auto& self, const auto& visit) {
    visit("collective", self.collective);
    visit("bytes", self.bytes);
    visit("ranks", self.ranks);
    visit("nodes", self.nodes);
    visit("submitted", self.submitted);
    visit("needed", self.needed);
    visit("in_forward", self.is_in_forward);
  }
};

struct AllReduceTiming {
  std::int64_t bytes = 0;
  double seconds = 0;

  static void fields(auto& self, const auto& visit) {
    visit("bytes", self.bytes);
    visit("seconds", self.seconds);
  }
};

/// The most that any rank's device held of each kind, in bytes.
struct MemoryByKind {
  std::int64_t weights = 0;
  std::int64_t optimizer = 0;
  std::int64_t activations = 0;
  std::int64_t buckets = 0;

  static void fields(auto& self, const auto& visit) {
    visit("weights", self.weights);
    visit("optimizer", self.optimizer);
    visit("activations", self.activations);
    visit("buckets", self.buckets);
  }
};

inline constexpr std::int64_t measurement_format_version = 1;

/// The contents of accounts.json, and of one run of a study.
struct Measurement {
  std::string build;
  std::string model;
  std::string data;
  std::string device;  ///< "cpu" or "cuda".
  std::string device_description;
  std::string processor;
  std::string libraries;
  std::string transport;
  std::string amp;
  std::string wire;
  std::int64_t bucket_bytes = 0;
  std::int64_t nodes = 1;
  bool is_oversubscribed = false;  ///< Ranks had to share a core or a GPU.
  std::int64_t steps = 0;
  double job_seconds = 0;  ///< Since the job's launch.
  std::vector<RankProfile> ranks;
  std::vector<BucketProfile> buckets;
  std::vector<AllReduceTiming> all_reduce;  ///< Timed in isolation, by rising size. Only in a benchmark.
  MemoryByKind memory;
  std::int64_t gpu_bytes = 0;  ///< The most that any rank's allocator took from its GPU.

  // A value that is not known is 0 or empty.
  std::string date{};  ///< When it ended, as in 2027-01-02T13:05:00Z.
  std::string cluster{};
  std::string system{};
  std::int64_t launched_ranks = 0;  ///< A program may keep some of them out of training.
  std::int64_t threads = 0;
  std::int64_t parameters = 0;
  double flops_per_step = 0;          ///< Of all ranks.
  double peak_flops_per_s = 0;        ///< Of one rank.
  double counted_samples = 0;         ///< What the ranks saw in a step. A study may correct their `samples`.
  std::vector<Transfer> transfers{};  ///< Rank 0's. Only in a benchmark.

  /// Whether it has ranks, and all values are in range. One that was read from a file may not.
  bool is_valid() const;

  /// The mean over the ranks.
  StepBreakdown mean() const;
  double step_seconds() const { return mean().sum(); }
  double samples_per_step() const;
  double samples_per_s() const { return samples_per_step() / step_seconds(); }
  std::int64_t largest_peak_rss() const;
  std::int64_t job_size() const { return std::max<std::int64_t>(launched_ranks, std::ssize(ranks)); }

  static void fields(auto& self, const auto& visit) {
    visit("build", self.build);
    visit("model", self.model);
    visit("data", self.data);
    visit("device", self.device);
    visit("device_description", self.device_description);
    visit("processor", self.processor);
    visit("libraries", self.libraries);
    visit("transport", self.transport);
    visit("amp", self.amp);
    visit("wire", self.wire);
    visit("bucket_bytes", self.bucket_bytes);
    visit("nodes", self.nodes);
    visit("oversubscribed", self.is_oversubscribed);
    visit("steps", self.steps);
    visit("job_seconds", self.job_seconds);
    visit("ranks", self.ranks);
    visit("buckets", self.buckets);
    visit("all_reduce", self.all_reduce);
    visit("peak_bytes", self.memory);
    visit("peak_gpu_bytes", self.gpu_bytes);
    visit("date", self.date);
    visit("cluster", self.cluster);
    visit("system", self.system);
    visit("launched_ranks", self.launched_ranks);
    visit("threads", self.threads);
    visit("parameters", self.parameters);
    visit("flops_per_step", self.flops_per_step);
    visit("peak_flops_per_s", self.peak_flops_per_s);
    visit("counted_samples", self.counted_samples);
    visit("transfers", self.transfers);
  }
};

/// One line of JSON, which starts with the format version. The engine's own build has no JSON library.
std::string to_json_line(const Measurement& measurement);

}  // namespace ringfuse::comm
