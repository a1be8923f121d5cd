#pragma once

#include <optional>
#include <string>
#include <vector>

#include <ringfuse/launch/tools/study/series.hpp>

// Predicts weak scaling from one measured point. docs/scaling.md gives the model, and how far it has been checked.

namespace ringfuse::launch {

struct LinkModel {
  double latency = 0;  ///< Of one hop.
  double bytes_per_s = 0;
};

/// Where the ranks are, and what carries their all-reduces.
struct JobShape {
  std::int64_t ranks = 1;
  std::int64_t nodes = 1;
  bool uses_nccl = false;
};

double all_reduce_seconds(const JobShape& shape, const LinkModel& link, double bytes);

/// By how much the buckets, and the step's last small reduction, outlast backward.
double exposed_seconds(const JobShape& shape, const LinkModel& link, const std::vector<BucketProfile>& buckets);

/// The same from the all-reduces that the run timed by themselves; 0 without those.
double exposed_seconds_when_idle(const Measurement& run);

/// The expected maximum of this many values from the standard normal distribution.
double expected_maximum(std::int64_t count);

struct Prediction {
  std::int64_t ranks = 0;
  double step_seconds = 0;
  double efficiency = 0;

  static void fields(auto& self, const auto& visit) {
    visit("ranks", self.ranks);
    visit("predicted_step_s", self.step_seconds);
    visit("predicted_efficiency", self.efficiency);
  }
};

struct Projection {
  std::string network;  ///< In words.
  OtherNetwork asked;
  std::int64_t basis_ranks = 0;
  LinkModel link;
  std::vector<std::string> caveats;
  std::vector<Prediction> predictions;

  static void fields(auto& self, const auto& visit) {
    visit("network", self.network);
    visit("asked", self.asked);
    visit("basis_ranks", self.basis_ranks);
    visit("hop_latency_s", self.link.latency);
    visit("link_bytes_per_s", self.link.bytes_per_s);
    visit("caveats", self.caveats);
    visit("predictions", self.predictions);
  }
};

/// For the measured network, if there is one, and then for the others. Empty unless the series is weak and measured.
std::vector<Projection> project(const Series& series, const std::vector<OtherNetwork>& networks);

/// As nccl-tests defines it.
double bus_bytes_per_s(const AllReduceTiming& timing, std::int64_t ranks);

}  // namespace ringfuse::launch
