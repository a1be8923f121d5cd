#pragma once

#include <string>
#include <vector>

#include <ringfuse/launch/tools/study/series.hpp>

// Predicts weak scaling from one measured point. docs/scaling.md gives the model, and how far it has been checked.

namespace ringfuse::launch {

struct LinkModel {
  double latency = 0;  ///< Seconds per hop.
  double bytes_per_s = 0;
};

/// The size of a job, and the backend of its all-reduces.
struct JobShape {
  std::int64_t ranks = 1;
  std::int64_t nodes = 1;
  bool uses_nccl = false;
};

double all_reduce_seconds(const JobShape& shape, const LinkModel& link, double bytes);

/// The non-overlapped communication: how long the buckets and the step's final small all-reduce outlast backward.
double non_overlapped_seconds(const JobShape& shape, const LinkModel& link, const std::vector<BucketProfile>& buckets);

/// As above, with the link model fitted to the run's separately timed all-reduces; 0 if it has none.
double modelled_non_overlapped_seconds(const Measurement& run);

/// The expected maximum of this many values from the standard normal distribution.
double expected_maximum(std::int64_t count);

struct PredictedPoint {
  std::int64_t ranks = 0;
  double step_seconds = 0;
  double efficiency = 0;

  static void fields(auto& self, const auto& visit) {
    visit("ranks", self.ranks);
    visit("predicted_step_s", self.step_seconds);
    visit("predicted_efficiency", self.efficiency);
  }
};

/// The predicted weak scaling on one network. results.json has these as `projections`.
struct Prediction {
  std::string network;  ///< As in "25 Gbit/s".
  NetworkSpec requested;
  std::int64_t basis_ranks = 0;  ///< The size of the measured point that it starts from.
  LinkModel link;
  std::vector<std::string> caveats;
  std::vector<PredictedPoint> points;

  static void fields(auto& self, const auto& visit) {
    visit("network", self.network);
    visit("asked", self.requested);
    visit("basis_ranks", self.basis_ranks);
    visit("hop_latency_s", self.link.latency);
    visit("link_bytes_per_s", self.link.bytes_per_s);
    visit("caveats", self.caveats);
    visit("predictions", self.points);
  }
};

/// Predicts for the measured links, if any, and then for `networks`. Empty unless the series is weak and measured.
std::vector<Prediction> predict_weak_scaling(const Series& series, const std::vector<NetworkSpec>& networks);

/// The bus bandwidth, as nccl-tests defines it.
double bus_bytes_per_s(const AllReduceTiming& timing, std::int64_t ranks);

}  // namespace ringfuse::launch
