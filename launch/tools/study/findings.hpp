#pragma once

#include <string>
#include <vector>

#include <ringfuse/launch/tools/study/limit.hpp>
#include <ringfuse/launch/tools/study/projection.hpp>

namespace ringfuse::launch {

/// A job scales as far as it keeps this efficiency.
inline constexpr double good_efficiency = 0.8;

/// On one scaling, under its best setting.
struct Verdict {
  std::string scaling;
  Setting best;
  std::int64_t scales_to_ranks = 0;
  std::int64_t judged_ranks = 0;
  Limit limit;
  std::vector<std::string> sentences;

  static void fields(auto& self, const auto& visit) {
    visit("scaling", self.scaling);
    visit("best_setting", self.best);
    visit("scales_to_ranks", self.scales_to_ranks);
    visit("judged_ranks", self.judged_ranks);
    visit("limit", self.limit.kind);
    visit("host", self.limit.host);
    visit("share", self.limit.share);
    visit("text", self.sentences);
  }
};

/// All that follows from a study, which must outlive it.
struct Findings {
  explicit Findings(const Study& of);
  Findings(const Findings&) = delete;
  Findings& operator=(const Findings&) = delete;

  /// As in "weak" or "weak, --amp bf16".
  std::string label_of(const Series& one) const;

  /// "GPU" or "rank", for hours.
  std::string unit() const;

  const Study& study;
  std::vector<Series> series;
  std::vector<const Series*> best;  ///< Of each scaling that has a measured point, as are the verdicts.
  std::vector<Verdict> verdicts;
  std::vector<Projection> projections;
  std::vector<std::string> cautions;  ///< About points that failed, are missing or are oversubscribed.
};

}  // namespace ringfuse::launch
