#include <algorithm>
#include <map>

#include <fmt/format.h>

#include <ringfuse/launch/tools/report/pages.hpp>

namespace ringfuse::launch {

Curve curve_of(const Series& series, std::string label, const std::function<double(const Row&)>& figure, bool spread) {
  Curve curve{std::move(label)};
  for (const Row& row : series.rows) {
    if (row.typical == nullptr) continue;
    const double value = figure(row);
    const double per_efficiency = spread ? value / row.efficiency : 0;
    curve.dots.push_back({static_cast<double>(row.point->ranks), value, per_efficiency * row.least_efficiency,
                          per_efficiency * row.most_efficiency, row.is_oversubscribed()});
  }
  return curve;
}

Bar step_bar(std::string label, const StepBreakdown& seconds) {
  Bar bar{std::move(label)};
  for (const double part : seconds.values) bar.values.push_back(1000 * part);
  return bar;
}

std::string step_chart(const std::string& title, const std::vector<Bar>& bars, const std::string& note) {
  return bar_chart(title, "Time of a step (ms)", {phase_titles.begin(), phase_titles.end()}, bars, note);
}

std::string memory_chart(const std::vector<std::pair<std::string, MemoryByKind>>& memories) {
  std::vector<Bar> bars;
  for (const auto& [label, memory] : memories) {
    Bar& bar = bars.emplace_back(Bar{label});
    MemoryByKind::fields(memory, [&](const char* /*kind*/, std::int64_t bytes) {
      bar.values.push_back(static_cast<double>(bytes) / (1 << 20));
    });
  }
  return bar_chart("Peak memory of a rank", "MiB", {"weights", "optimizer", "activations", "gradient buckets"}, bars);
}

std::string host_chart(const Measurement& run) {
  // A host is as slow as its slowest rank.
  std::vector<std::pair<std::string, StepBreakdown>> busiest;
  std::map<std::string, std::size_t> places;
  for (std::size_t rank = 0; rank < run.ranks.size(); ++rank) {
    const RankProfile& own = run.ranks[rank];
    const std::string label = run.nodes > 1 ? own.host : fmt::format("{}, rank {}", own.host, rank);
    const auto [place, is_new] = places.emplace(label, busiest.size());
    if (is_new) busiest.emplace_back(label, own.seconds);
    if (own.seconds.own_work() > busiest[place->second].second.own_work()) busiest[place->second].second = own.seconds;
  }
  std::ranges::sort(busiest, std::greater(), [](const auto& each) { return each.second.own_work(); });
  constexpr std::size_t most = 16;
  std::vector<Bar> bars;
  for (std::size_t place = 0; place < busiest.size(); ++place) {
    if (place + 1 < most || place + 1 == busiest.size())
      bars.push_back(step_bar(busiest[place].first, busiest[place].second));
  }
  return step_chart(fmt::format("Stragglers by host, on {}", counted(std::ssize(run.ranks), "rank")), bars,
                    busiest.size() > most
                        ? fmt::format("The {} busiest of {}, and the least busy.", most - 1, busiest.size())
                        : "The busiest first: a straggler is the one that does not wait.");
}

std::string machines_of(const Measurement& run) {
  return fmt::format("{}; device {}{}", run.processor, run.device_description,
                     run.ranks.size() > 1 ? "; gradients over " + run.transport : "");
}

Table circumstances_of(const Measurement& run) {
  std::map<std::string, int> ranks_on;
  for (const RankProfile& rank : run.ranks) ++ranks_on[rank.host];
  std::string hosts;
  for (const auto& [host, ranks] : ranks_on) {
    if (hosts.size() < 2000) hosts += fmt::format("{}{} ({})", hosts.empty() ? "" : ", ", host, counted(ranks, "rank"));
  }
  return {{"Item", "Value"},
          {"ringfuse", run.build},
          {"Libraries", run.libraries},
          {"Processor", run.processor},
          {"Device", run.device_description},
          {"Transport", run.transport},
          {"Hosts", hosts.size() < 2000 ? hosts : fmt::format("{}, …; {} in all", hosts, ranks_on.size())},
          {"Precision", fmt::format("{}, with gradients as {}", run.amp, run.wire)},
          {"Buckets", fmt::format("{}, closed at {:.3g} MiB", run.buckets.size(),
                                  static_cast<double>(run.bucket_bytes) / (1 << 20))}};
}

}  // namespace ringfuse::launch
