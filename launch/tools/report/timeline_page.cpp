#include <algorithm>
#include <cmath>
#include <set>

#include <fmt/format.h>

#include <ringfuse/launch/output/number_format.hpp>
#include <ringfuse/launch/output/own_file.hpp>
#include <ringfuse/launch/tools/report/pages.hpp>
#include <ringfuse/launch/tools/report/stored_timeline.hpp>

namespace ringfuse::launch {
namespace {

using Span = StoredTimeline::Span;

constexpr std::size_t max_drawn_ranks = 8;

/// Three steps from the middle, or else the lowest rank's first collectives.
Interval drawn_time(const StoredTimeline& timeline) {
  const std::vector<std::int64_t> steps = timeline.whole_steps();
  const StoredTimeline::Rank& rank = timeline.ranks.begin()->second;
  const std::size_t first = steps.size() > 3 ? (steps.size() - 3) / 2 : 0;
  Interval time{HUGE_VAL, -HUGE_VAL};
  for (const Span& span : steps.empty()
                              ? std::span(rank.collectives).first(std::min<std::size_t>(rank.collectives.size(), 50))
                              : std::span(rank.phases)) {
    if (steps.empty() || (span.step >= steps[first] && span.step <= steps[std::min(first + 2, steps.size() - 1)]))
      time = {std::min(time.low, span.begin), std::max(time.high, span.begin + span.seconds)};
  }
  return time;
}

std::string spans_chart(const StoredTimeline& timeline, const Interval& time) {
  constexpr double left = 150;
  constexpr double width = 2 * chart_width;
  constexpr double right = width - 28;
  constexpr double top = 40;
  constexpr double pitch = 34;
  const std::size_t ranks = std::min(timeline.ranks.size(), max_drawn_ranks);
  const AxisLayout layout(Axis::Scale::from_zero, 0, 1000 * (time.high - time.low));
  const auto x_of = [&](double seconds) {
    return std::lerp(left, right, layout.position_of(1000 * (std::clamp(seconds, time.low, time.high) - time.low)));
  };
  Canvas canvas("Phases and collectives", width);
  canvas.bottom_axis(layout, "Time (ms)", left, right, top, top + pitch * static_cast<double>(ranks));
  std::set<StepPhase> drawn;
  double y = top + 3;
  auto rank = timeline.ranks.begin();
  for (std::size_t row = 0; row < ranks; ++row, ++rank, y += pitch) {
    canvas.text(left - 8, y + 17, elide(rank->second.name, left - 20), R"( text-anchor="end")");
    for (const bool computes : {true, false}) {
      for (const Span& span : computes ? rank->second.phases : rank->second.collectives) {
        const double length = x_of(span.begin + span.seconds) - x_of(span.begin);
        if (length < 0.1) continue;
        canvas.box(x_of(span.begin), computes ? y : y + 20, length, computes ? 18 : 6,
                   computes ? colour_of(static_cast<std::size_t>(span.phase)) : "#222");
        if (computes) drawn.insert(span.phase);
      }
    }
  }
  for (const StepPhase phase : drawn) {
    const auto index = static_cast<std::size_t>(phase);
    const auto [x, middle] =
        canvas.legend_entry(phase == StepPhase::communication ? "waiting for collectives" : phase_titles[index]);
    canvas.box(x + 10, middle - 6, 14, 12, colour_of(index));
  }
  const auto [x, middle] = canvas.legend_entry("a collective runs");
  canvas.box(x + 10, middle - 3, 14, 6, "#222");
  return canvas.finish("Open the file in Perfetto for all of it.");
}

Table collectives_table(const StoredTimeline& timeline) {
  Table table{{"Collective", "Calls", "MB", "Time (ms)"}};
  for (const auto& [kind, totals] : timeline.collectives)
    table.push_back(
        {kind, format_integer(totals.calls), format_number(totals.bytes / 1e6), format_number(1000 * totals.seconds)});
  return table;
}

}  // namespace

bool is_timeline(const std::filesystem::path& path) {
  return start_of_file(path, 64).starts_with(R"([{"name":"ringfuse timeline")");
}

Page timeline_page(const std::filesystem::path& path) {
  const StoredTimeline timeline = read_timeline(path);
  const std::optional<Measurement> run = timeline.breakdown();
  Page page{.title = fmt::format("{}: a timeline", path.filename().string()),
            .subtitle = fmt::format("{}, {}", format_count(std::ssize(timeline.ranks), "traced rank"),
                                    format_count(run ? run->steps : 0, "whole step")),
            .table = collectives_table(timeline)};
  if (page.table.size() > 1) page.table_note = "The first rank's collectives in the whole file.";
  if (const Interval time = timeline.ranks.empty() ? Interval() : drawn_time(timeline); time.high > time.low)
    page.sections.push_back(
        {"Timeline", "", {{"timeline", spans_chart(timeline, time)}}, {}, PageSection::Columns::one});
  if (!run) {
    page.summary.push_back({"", "The timeline has no whole step, so it gives no step-time breakdown."});
    return page;
  }
  page.summary.push_back({"Step-time breakdown.", describe_breakdown(run->mean()) + '.'});
  if (run->ranks.size() == 1) {
    page.summary.push_back(
        {"",
         "With one traced rank, the wait for slower ranks counts as communication. ringfuse scale traces them all."});
  }
  Table stragglers = straggler_table(*run);
  // A study of many ranks traces only some.
  for (std::size_t row = 1; row < stragglers.size(); ++row)
    stragglers[row][0] = std::to_string(std::next(timeline.ranks.begin(), std::stoll(stragglers[row][0]))->first);
  page.sections.push_back({"Where the time goes", "", {{"stragglers", host_chart(*run)}}});
  page.appendices.emplace_back("Ranks, busiest first", stragglers);
  return page;
}

}  // namespace ringfuse::launch
