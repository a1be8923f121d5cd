#include <algorithm>
#include <cmath>
#include <set>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <ringfuse/launch/tools/study/findings.hpp>

namespace ringfuse::launch {
namespace {

std::string size_in_words(const Row& row) {
  const std::string ranks = counted(row.point->ranks, "rank");
  return row.typical->nodes > 1 ? fmt::format("{} on {} nodes", ranks, row.typical->nodes) : ranks;
}

/// The last row before the efficiency first drops.
const Row& reach_of(const Series& series) {
  const Row* reach = series.base();
  for (const Row* row = series.base(); row <= series.largest(); ++row) {
    if (row->typical == nullptr) continue;
    if (row->efficiency < good_efficiency) break;
    reach = row;
  }
  return *reach;
}

std::string how_far(const Series& series) {
  const Row& base = *series.base();
  const Row& largest = *series.largest();
  if (&largest == &base)
    return fmt::format("Only one size is measured: {} at {:.0f} samples/s.", size_in_words(base),
                       base.typical->samples_per_s());
  const std::string at_largest = fmt::format("{:.2f} times as fast as {}, an efficiency of {:.0f}%", largest.speedup,
                                             counted(base.point->ranks, "rank"), 100 * largest.efficiency);
  const Row& reach = reach_of(series);
  if (&reach == &largest)
    return fmt::format("It scales to {}, as far as was measured: {}.", size_in_words(largest), at_largest);
  return fmt::format("It keeps an efficiency of {:.0f}% {} {}; {} are {}.", 100 * good_efficiency,
                     &reach == &base ? "no further than" : "up to", size_in_words(reach), size_in_words(largest),
                     at_largest);
}

std::string where_it_went(const Row& row) {
  std::vector<std::size_t> order(phase_names.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, std::greater(), [&](std::size_t part) { return row.lost.values[part]; });
  std::vector<std::string> shares;
  for (const std::size_t part : order) {
    const double percent = 100 * row.lost.values[part];
    if (std::abs(percent) >= 0.5) shares.push_back(fmt::format("{} {:.0f}", phase_titles[part], percent));
  }
  return fmt::format("The lost {:.0f} points: {}.", 100 * row.lost.sum(), fmt::join(shares, ", "));
}

std::string best_in_words(const Ranking& ranking) {
  const auto& [best, first] = ranking.places[0];
  const auto& [runner_up, second] = ranking.places[1];
  const auto speed = &Measurement::samples_per_s;
  const bool overlaps = std::ranges::min(first->point->runs, {}, speed).samples_per_s() <=
                        std::ranges::max(second->point->runs, {}, speed).samples_per_s();
  return fmt::format("The best setting on {} is {}, {:.0f}% ahead of {}{}.", counted(ranking.ranks, "rank"),
                     best->setting.label(),
                     100 * (first->typical->samples_per_s() / second->typical->samples_per_s() - 1),
                     runner_up->setting.label(), overlaps ? ", which is within the spread of the repeats" : "");
}

Verdict judge_scaling(const Ranking& ranking) {
  const Series& series = *ranking.places[0].first;
  const Row& largest = *series.largest();
  Verdict verdict{series.scaling, series.setting, reach_of(series).point->ranks, largest.point->ranks,
                  find_limit(*largest.typical, largest.point->runs, largest.lost)};
  std::vector<std::string>& text = verdict.sentences;
  if (ranking.places.size() > 1) text.push_back(best_in_words(ranking));
  text.push_back(how_far(series));
  const bool has_limit = verdict.limit.kind != "none";
  text.push_back(
      has_limit ? fmt::format("What limits it is {}.", verdict.limit.cause)
                : fmt::format("Nothing stands out: no one cause takes {:.0f}% of a step.", 100 * least_blamed_share));
  if (largest.lost.sum() >= 0.01) text.push_back(where_it_went(largest));
  if (has_limit) text.push_back(verdict.limit.advice);
  return verdict;
}

void add_cautions_on_mixing(const Study& study, std::vector<std::string>& cautions) {
  const auto add = [&](const char* what, const std::set<std::string>& found) {
    if (found.size() > 1)
      cautions.push_back(
          fmt::format("The runs differ in their {}, and may not be comparable: {}.", what, fmt::join(found, "; ")));
  };
  add("launcher", {study.launchers.begin(), study.launchers.end()});
  for (const auto& [what, field] : {std::pair("build", &Measurement::build),
                                    {"processor", &Measurement::processor},
                                    {"device", &Measurement::device_description}}) {
    std::set<std::string> found;
    for (const Point& point : study.points) {
      for (const Measurement& run : point.runs) found.insert(run.*field);
    }
    add(what, found);
  }
}

std::vector<std::string> cautions_of(const Study& study) {
  std::vector<std::string> cautions;
  std::int64_t missing = 0;
  std::int64_t crowded = 0;
  for (const Point& point : study.points) {
    if (!point.failure.empty()) cautions.push_back(fmt::format("{} failed: {}", point.key(), point.failure));
    if (point.failure.empty()) missing += std::max<std::int64_t>(study.repeats - std::ssize(point.runs), 0);
    if (std::ranges::any_of(point.runs, &Measurement::is_oversubscribed)) ++crowded;
  }
  if (missing > 0)
    cautions.push_back(
        fmt::format("Still missing: {}. The same scale command adds what is missing.", counted(missing, "run")));
  if (crowded > 0)
    cautions.push_back(fmt::format("Oversubscribed: {}, whose ranks shared cores or GPUs.", counted(crowded, "point")));
  add_cautions_on_mixing(study, cautions);
  return cautions;
}

}  // namespace

Findings::Findings(const Study& of) : study(of), series(series_of(of)), cautions(cautions_of(of)) {
  for (const std::string& scaling : study.scalings) {
    const Ranking ranking = rank_settings(series, scaling);
    if (ranking.places.empty()) continue;
    best.push_back(ranking.places[0].first);
    verdicts.push_back(judge_scaling(ranking));
    if (scaling == "weak") projections = project(*best.back(), study.networks);
  }
  if (projections.empty() && !study.networks.empty())
    cautions.emplace_back(
        "There is no prediction: it needs a point of weak scaling that is not oversubscribed, and two ranks or "
        "--network.");
}

std::string Findings::label_of(const Series& one) const {
  const bool has_others =
      std::ranges::any_of(series, [&](const Series& other) { return other.setting != one.setting; });
  return has_others ? fmt::format("{}, {}", one.scaling, one.setting.label()) : one.scaling;
}

std::string Findings::unit() const {
  return study.any_run() != nullptr && study.any_run()->device == "cuda" ? "GPU" : "rank";
}

}  // namespace ringfuse::launch
