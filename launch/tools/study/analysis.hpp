#pragma once

#include <string>
#include <vector>

#include <ringfuse/launch/tools/study/bottleneck.hpp>
#include <ringfuse/launch/tools/study/prediction.hpp>

namespace ringfuse::launch {

/// The conclusions for one scaling mode, at its fastest setting. results.json has them as `verdicts`.
struct ScalingSummary {
  std::string scaling;
  Setting best;
  std::int64_t scales_to_ranks = 0;  ///< The last size before the efficiency first drops below the threshold.
  std::int64_t analysed_ranks = 0;   ///< The size that the bottleneck is for.
  Bottleneck bottleneck;
  std::vector<std::string> sentences{};
  const ResultRow* recommended = nullptr;  ///< The point at `scales_to_ranks`.

  static void fields(auto& self, const auto& visit) {
    visit("scaling", self.scaling);
    visit("best_setting", self.best);
    visit("scales_to_ranks", self.scales_to_ranks);
    visit("judged_ranks", self.analysed_ranks);
    visit("limit", self.bottleneck.kind);
    visit("host", self.bottleneck.host);
    visit("share", self.bottleneck.share);
    visit("text", self.sentences);
  }
};

/// As in "8 ranks on 2 nodes".
std::string describe_size(const ResultRow& row);

/// Everything that is derived from a study. It points into the study, which must outlive it.
struct StudyAnalysis {
  explicit StudyAnalysis(const Study& of);
  StudyAnalysis(const StudyAnalysis&) = delete;
  StudyAnalysis& operator=(const StudyAnalysis&) = delete;

  /// As in "weak" or "weak, --amp bf16".
  std::string label_of(const Series& one) const;

  /// "GPU" or "rank", as in "GPU-hours".
  std::string unit() const;

  /// The model's FLOP/s at a measured point, and their share of the peak. Each is 0 if it is not known.
  double flops_per_s(const ResultRow& row) const { return flops_per_sample * row.median_run->samples_per_s(); }
  double share_of_peak(const ResultRow& row) const;
  double peak_flops_per_s(const ResultRow& row) const;

  const Study& study;
  std::vector<Series> series;
  std::vector<const Series*> best;        ///< The fastest series of each scaling mode that has a measured point.
  std::vector<ScalingSummary> summaries;  ///< One for each of `best`.
  Forecast forecast;
  double flops_per_sample = 0;        ///< At the smallest size.
  std::vector<std::string> warnings;  ///< About points that failed, are missing or were disturbed.
};

}  // namespace ringfuse::launch
