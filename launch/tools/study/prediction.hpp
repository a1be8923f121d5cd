#pragma once

#include <string>
#include <vector>

#include <ringfuse/launch/tools/study/link_model.hpp>
#include <ringfuse/launch/tools/study/series.hpp>

// Predicts weak scaling from a point on several nodes. docs/scaling.md gives the model, and how far it has been
// checked.

namespace ringfuse::launch {

/// The expected maximum of this many values from the standard normal distribution.
double expected_maximum(std::int64_t count);

/// A measured point, as predicted from the smaller ones alone.
struct HeldOutCheck {
  std::int64_t basis_ranks = 0;
  std::int64_t ranks = 0;
  double predicted_seconds = 0;
  double measured_seconds = 0;

  double error() const { return predicted_seconds / measured_seconds - 1; }

  static void fields(auto& self, const auto& visit) {
    visit("basis_ranks", self.basis_ranks);
    visit("ranks", self.ranks);
    visit("predicted_step_s", self.predicted_seconds);
    visit("measured_step_s", self.measured_seconds);
  }
};

struct PredictedPoint {
  std::int64_t ranks = 0;
  std::int64_t nodes = 0;
  double step_seconds = 0;
  double samples_per_s = 0;
  double efficiency = 0;
  Interval band;  ///< Of the efficiency.

  static void fields(auto& self, const auto& visit) {
    visit("ranks", self.ranks);
    visit("nodes", self.nodes);
    visit("predicted_step_s", self.step_seconds);
    visit("predicted_samples_per_s", self.samples_per_s);
    visit("predicted_efficiency", self.efficiency);
    visit("efficiency_low", self.band.low);
    visit("efficiency_high", self.band.high);
  }
};

/// The predicted weak scaling on one network. results.json has these as `projections`.
struct Prediction {
  std::string network;  ///< As in "25 Gbit/s".
  NetworkSpec requested;
  std::int64_t basis_ranks = 0;  ///< The size of the measured point that it starts from.
  LinkModel link;
  std::vector<PredictedPoint> points{};

  static void fields(auto& self, const auto& visit) {
    visit("network", self.network);
    visit("asked", self.requested);
    visit("basis_ranks", self.basis_ranks);
    visit("hop_latency_s", self.link.latency);
    visit("link_bytes_per_s", self.link.bytes_per_s);
    visit("predictions", self.points);
  }
};

struct Forecast {
  std::vector<HeldOutCheck> checks;
  std::vector<Prediction> predictions;  ///< For the measured links, and then for each network that was asked for.
};

/// Empty unless the series has an undisturbed point on several nodes.
Forecast predict_weak_scaling(const Series& series, const std::vector<NetworkSpec>& networks);

}  // namespace ringfuse::launch
