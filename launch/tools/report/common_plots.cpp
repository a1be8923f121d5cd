#include <algorithm>
#include <map>

#include <fmt/format.h>

#include <ringfuse/launch/output/number_format.hpp>
#include <ringfuse/launch/tools/report/pages.hpp>

namespace ringfuse::launch {

Curve curve_of(const Series& series, std::string label, const std::function<double(const ResultRow&)>& metric,
               bool spread) {
  Curve curve{std::move(label)};
  for (const ResultRow& row : series.rows) {
    if (row.median_run == nullptr) continue;
    const double value = metric(row);
    const double per_efficiency = spread ? value / row.efficiency : 0;
    curve.points.push_back({static_cast<double>(row.point->ranks), value, per_efficiency * row.min_efficiency,
                            per_efficiency * row.max_efficiency, row.is_oversubscribed()});
  }
  return curve;
}

Bar step_bar(std::string label, const StepBreakdown& seconds) {
  Bar bar{std::move(label)};
  for (const double phase : seconds.values) bar.values.push_back(1000 * phase);
  return bar;
}

std::string step_chart(const std::string& title, const std::vector<Bar>& bars, const std::string& note, double width) {
  return bar_chart(title, "Step time (ms)", {phase_titles.begin(), phase_titles.end()}, bars, note, width);
}

std::string memory_chart(const std::vector<std::pair<std::string, MemoryByKind>>& memories, double width) {
  std::vector<Bar> bars;
  for (const auto& [label, memory] : memories) {
    Bar& bar = bars.emplace_back(Bar{label});
    MemoryByKind::fields(memory, [&](const char* /*kind*/, std::int64_t bytes) {
      bar.values.push_back(static_cast<double>(bytes) / (1 << 20));
    });
  }
  return bar_chart("Peak memory per rank", "MiB", {"weights", "optimizer", "activations", "gradient buckets"}, bars, "",
                   width);
}

std::string host_chart(const Measurement& run, double width) {
  // A host is as slow as its slowest rank.
  std::vector<std::pair<std::string, StepBreakdown>> busiest;
  std::map<std::string, std::size_t> places;
  for (std::size_t rank = 0; rank < run.ranks.size(); ++rank) {
    const RankProfile& own = run.ranks[rank];
    const std::string label = run.nodes > 1 ? own.host : fmt::format("{}, rank {}", own.host, rank);
    const auto [place, is_new] = places.emplace(label, busiest.size());
    if (is_new) busiest.emplace_back(label, own.seconds);
    if (own.seconds.local_work() > busiest[place->second].second.local_work())
      busiest[place->second].second = own.seconds;
  }
  std::ranges::sort(busiest, std::greater(), [](const auto& each) { return each.second.local_work(); });
  constexpr std::size_t max_bars = 16;
  std::vector<Bar> bars;
  for (std::size_t place = 0; place < busiest.size(); ++place) {
    if (place + 1 < max_bars || place + 1 == busiest.size())
      bars.push_back(step_bar(busiest[place].first, busiest[place].second));
  }
  if (run.ranks.size() == 1) return step_chart("Step-time breakdown", bars, "", width);
  return step_chart(
      fmt::format("Stragglers: step time by host at {}", format_count(std::ssize(run.ranks), "rank")), bars,
      busiest.size() > max_bars
          ? fmt::format("Shown are the {} busiest of {}, and the least busy.", max_bars - 1, busiest.size())
          : "Busiest first. A straggler spends no time waiting for the other ranks.",
      width);
}

std::string describe_hardware(const Measurement& run) {
  return fmt::format("{}; device {}{}", run.processor, run.device_description,
                     run.ranks.size() > 1 ? "; gradients over " + run.transport : "");
}

Table environment_table(const Measurement& run) {
  std::map<std::string, int> ranks_on;
  for (const RankProfile& rank : run.ranks) ++ranks_on[rank.host];
  std::string hosts;
  for (const auto& [host, ranks] : ranks_on) {
    if (hosts.size() < 2000)
      hosts += fmt::format("{}{} ({})", hosts.empty() ? "" : ", ", host, format_count(ranks, "rank"));
  }
  return {{"Item", "Value"},
          {"ringfuse", run.build},
          {"Libraries", run.libraries},
          {"Processor", run.processor},
          {"Device", run.device_description},
          {"Transport", run.transport},
          {"Hosts", hosts.size() < 2000 ? hosts : fmt::format("{}, …; {} in all", hosts, ranks_on.size())},
          {"Precision", fmt::format("--amp {}, --wire {}", run.amp, run.wire)},
          {"Gradient buckets", fmt::format("{}, with a bucket size of {:.3g} MiB", run.buckets.size(),
                                           static_cast<double>(run.bucket_bytes) / (1 << 20))}};
}

}  // namespace ringfuse::launch
