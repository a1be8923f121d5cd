#pragma once

#include <array>
#include <cstdint>
#include <numeric>
#include <string>
#include <string_view>
#include <vector>

// A job's step-time breakdown and memory use, as in accounts.json. The names in each `fields` are a released format.

namespace ringfuse::launch {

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

/// One rank's mean step.
struct RankProfile {
  std::string host;
  double samples = 0;
  StepBreakdown seconds;
  double reading = 0;  ///< The seconds that its data workers take for a batch. They overlap the phases.

  /// The wait for input, plus the part of it that shows as communication. Data workers that are busy for most of a step
  /// set its pace. If they share cores with the engine, they delay the all-reduce and have the batch ready at its end.
  double total_input_wait() const;

  static void fields(auto& self, const auto& visit) {
    visit("host", self.host);
    visit("samples", self.samples);
    visit("seconds", self.seconds);
    visit("reading_s", self.reading);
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

  /// Whether it has ranks, and all values are in range. One that was read from a file may not.
  bool is_valid() const;

  /// The mean over the ranks.
  StepBreakdown mean() const;
  double step_seconds() const { return mean().sum(); }
  double samples_per_step() const;
  double samples_per_s() const { return samples_per_step() / step_seconds(); }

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
  }
};

/// The text starts with the format version, and ends in a newline.
std::string to_json(const Measurement& measurement, int indent = 2);

/// Throws InputError if the file is not a valid measurement, or is from a newer release.
Measurement read_measurement(const std::string& path);

/// As in "9.81 ms per step: forward 30%, ...", without phases below 0.5%.
std::string describe_breakdown(const StepBreakdown& seconds);
std::string describe_memory(const MemoryByKind& memory);

}  // namespace ringfuse::launch
