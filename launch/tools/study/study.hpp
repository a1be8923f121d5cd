#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include <ringfuse/launch/profile/measurement.hpp>

// A scaling study as it was requested and measured. Everything else is derived from this.

namespace ringfuse::launch {

/// What a study may sweep besides the size of the job. Each is a flag's value, or empty for its default.
struct Setting {
  std::string amp;
  std::string wire;
  std::string fusion_mib;

  bool operator==(const Setting&) const = default;

  /// As in {"--amp", "bf16"}.
  std::vector<std::string> flags() const;

  /// As in "--amp bf16 --wire fp16", or "defaults".
  std::string label() const;

  static void fields(auto& self, const auto& visit) {
    visit("amp", self.amp);
    visit("wire", self.wire);
    visit("fusion_mib", self.fusion_mib);
  }
};

/// One size with one combination of settings, and its measured runs.
struct Point {
  Setting setting;
  std::int64_t ranks = 1;
  std::int64_t global_batch = 1;  ///< 0 if the command chooses its own batch.
  std::vector<Measurement> runs;
  std::string failure;  ///< Why the latest run failed; empty if it did not.
  std::string job;      ///< The id of a SLURM job that is not known to have ended.

  /// As in "ranks2-batch64". It names the point in messages, and its files in runs/.
  std::string key() const;

  static void fields(auto& self, const auto& visit) {
    visit("setting", self.setting);
    visit("ranks", self.ranks);
    visit("global_batch", self.global_batch);
    visit("failure", self.failure);
    visit("slurm_job", self.job);
    visit("runs", self.runs);
  }
};

struct GivenFlag {
  std::string name;
  std::string value;

  static void fields(auto& self, const auto& visit) {
    visit("name", self.name);
    visit("value", self.value);
  }
};

/// It is a struct, so that a word that is not UTF-8 keeps its bytes in JSON.
struct CommandWord {
  std::string text;

  static void fields(auto& self, const auto& visit) { visit("word", self.text); }
};

/// A network to predict for. A value of 0 means as measured.
struct NetworkSpec {
  double bits_per_s = 0;
  double latency = 0;

  static void fields(auto& self, const auto& visit) {
    visit("bits_per_s", self.bits_per_s);
    visit("latency_s", self.latency);
  }
};

/// What a report needs besides the measurements. A value of 0 was not given.
struct ReportSettings {
  std::string machine{};
  double peak_flops_per_s = 0;  ///< Of one rank.
  double run_samples = 0;
  double min_efficiency = 0;

  /// Takes over the values that `given` has.
  void update(const ReportSettings& given);

  /// A job counts as scaling while its parallel efficiency is at least this.
  double efficiency_threshold() const { return min_efficiency > 0 ? min_efficiency : 0.8; }

  /// The length of the run that the costs are for.
  double samples() const { return run_samples > 0 ? run_samples : 1e6; }

  static void fields(auto& self, const auto& visit) {
    visit("machine", self.machine);
    visit("peak_flops_per_s", self.peak_flops_per_s);
    visit("run_samples", self.run_samples);
    visit("min_efficiency", self.min_efficiency);
  }
};

struct Study {
  std::string name;                 ///< The folder's name. It is not stored.
  std::vector<GivenFlag> flags;     ///< The flags that all runs share, sorted by name.
  std::int64_t batch_size = 0;      ///< Per rank, in weak scaling.
  std::int64_t global_batch = 0;    ///< In strong scaling.
  std::int64_t ranks_per_node = 0;  ///< 0 leaves it to the launcher.
  std::int64_t threads = 0;         ///< Per rank, at every point; 0 leaves it to the runs.
  std::int64_t repeats = 0;
  std::vector<std::string> launchers;  ///< Every launcher command that has been used.
  std::vector<std::string> scalings;   ///< "weak", "strong" or both; or "mixed" for a command's own batch.
  std::vector<NetworkSpec> networks;
  std::vector<Point> points;
  std::vector<CommandWord> command{};  ///< Empty for a built-in model.
  ReportSettings report{};
  std::string sample_note{};       ///< How a command's samples were counted. It is not stored.
  bool has_other_batches = false;  ///< The command took other batches than it was given. It is not stored.

  /// The labels of the series.
  std::vector<std::string> shown_scalings() const {
    return has_other_batches ? std::vector<std::string>{"mixed"} : scalings;
  }

  /// Whether the study chooses the batch, and not the command.
  bool sets_batch() const { return batch_size > 0; }

  /// 0 unless the study sets the batch.
  std::int64_t global_batch_for(const std::string& scaling, std::int64_t ranks) const {
    return scaling == "weak" ? batch_size * ranks : global_batch;
  }

  std::vector<std::string> command_words() const;

  /// That of --model, or the one that a command was seen to train. It may be empty.
  std::string model() const;

  /// Empty if it was not given.
  std::string flag(std::string_view flag_name) const;

  /// One of the smallest size; null if nothing is measured yet.
  const Measurement* any_run() const;

  static void fields(auto& self, const auto& visit) {
    visit("command", self.command);
    visit("flags", self.flags);
    visit("batch_size", self.batch_size);
    visit("global_batch", self.global_batch);
    visit("ranks_per_node", self.ranks_per_node);
    visit("threads", self.threads);
    visit("repeats", self.repeats);
    visit("launchers", self.launchers);
    visit("scalings", self.scalings);
    visit("networks", self.networks);
    visit("report", self.report);
    visit("points", self.points);
  }
};

}  // namespace ringfuse::launch
