#include <algorithm>
#include <map>
#include <numeric>

#include <fmt/format.h>

#include <ringfuse/launch/output/number_format.hpp>
#include <ringfuse/launch/tools/report/pages.hpp>

namespace ringfuse::launch {

Curve curve_of(const Series& series, std::string label, const std::function<double(const ResultRow&)>& metric,
               const std::function<std::optional<Interval>(const ResultRow&)>& interval) {
  Curve curve{std::move(label)};
  for (const ResultRow& row : series.rows) {
    if (row.median_run == nullptr) continue;
    const Interval bar = interval ? interval(row).value_or(Interval()) : Interval();
    curve.points.push_back(
        {static_cast<double>(row.point->ranks), metric(row), bar.low, bar.high, !row.is_undisturbed()});
  }
  return curve;
}

Curve efficiency_curve(const Series& series, std::string label) {
  Curve curve = curve_of(series, std::move(label), &ResultRow::efficiency, &ResultRow::efficiency_interval);
  for (DataPoint& point : curve.points)
    point = {point.x, 100 * point.y, 100 * point.low, 100 * point.high, point.is_hollow};
  return curve;
}

std::string scaling_title(const std::string& scaling) {
  return scaling == "weak" ? "Weak scaling" : scaling == "strong" ? "Strong scaling" : "Mixed scaling";
}

std::string percent_with_interval(double value, const std::optional<Interval>& interval) {
  return fmt::format("{:.0f}%{}", 100 * value,
                     interval ? fmt::format(" ({:.0f}-{:.0f})", 100 * interval->low, 100 * interval->high) : "");
}

std::string ratio_with_interval(double value, const std::optional<Interval>& interval) {
  return fmt::format("{:.2f}{}", value, interval ? fmt::format(" ({:.2f}-{:.2f})", interval->low, interval->high) : "");
}

Bar step_bar(std::string label, const StepBreakdown& seconds) {
  Bar bar{std::move(label)};
  for (const double phase : seconds.values) bar.values.push_back(1000 * phase);
  return bar;
}

std::string step_chart(const std::string& title, const std::vector<Bar>& bars, const std::string& note) {
  return bar_chart(title, "Step time (ms)", {phase_titles.begin(), phase_titles.end()}, bars, note);
}

std::string memory_chart(const std::vector<std::pair<std::string, const Measurement*>>& runs) {
  const bool is_gpu = runs[0].second->device == "cuda";
  const auto whole_of = [is_gpu](const Measurement& run) {
    return static_cast<double>(is_gpu ? run.gpu_bytes : run.largest_peak_rss()) / (1 << 20);
  };
  std::vector<Bar> bars;
  bool has_kinds = false;
  bool has_wholes = true;
  for (const auto& [label, run] : runs) {
    Bar& bar = bars.emplace_back(Bar{label});
    MemoryByKind::fields(run->memory, [&](const char* /*kind*/, std::int64_t bytes) {
      bar.values.push_back(std::max(static_cast<double>(bytes) / (1 << 20), 0.0));
    });
    const double tensors = std::accumulate(bar.values.begin(), bar.values.end(), 0.0);
    // The kinds peak at different times, and untouched pages are not resident, so they may add up to more.
    if (const double whole = whole_of(*run); whole > 0 && tensors > whole) {
      for (double& value : bar.values) value *= whole / tensors;
    }
    bar.values.push_back(std::max(whole_of(*run) - tensors, 0.0));
    has_kinds = has_kinds || tensors > 0;
    has_wholes = has_wholes && whole_of(*run) > 0;
  }
  std::vector<std::string> layers{"weights", "optimizer", "activations", "gradient buckets",
                                  is_gpu ? "workspaces and cache" : "code, MPI, data and cache"};
  if (!has_kinds) {
    layers.resize(1);
    for (Bar& bar : bars) bar.values = {bar.values.back()};
  }
  return bar_chart(is_gpu ? "Peak GPU memory per rank" : "Peak memory per rank", "MiB", layers, bars,
                   !has_wholes ? "Tensors only. The process's own peak was not recorded, and is larger."
                   : is_gpu    ? "What the allocator took from the GPU, without CUDA's and NCCL's own memory."
                               : "The largest peak resident set (RSS) of any rank.");
}

Table straggler_table(const Measurement& run) {
  std::vector<std::size_t> order(run.ranks.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {},
                    [&](std::size_t rank) { return std::pair(-run.ranks[rank].seconds.local_work(), rank); });
  if (order.size() > 16) order.erase(order.begin() + 15, order.end() - 1);
  Table table{{"Rank", "Host", "Input (ms)", "Computation (ms)", "Communication (ms)", "Waiting (ms)"}};
  const bool has_cores = std::ranges::any_of(run.ranks, [](const RankProfile& rank) { return rank.cores.wait > 0; });
  if (has_cores) table[0].emplace_back("Waits for a core");
  for (const std::size_t rank : order) {
    const RankProfile& own = run.ranks[rank];
    const auto milliseconds = [](double seconds) { return fmt::format("{:.2f}", 1000 * seconds); };
    table.push_back({std::to_string(rank), own.host, milliseconds(own.seconds[StepPhase::input]),
                     milliseconds(own.seconds.local_work() - own.seconds[StepPhase::input]),
                     milliseconds(own.seconds[StepPhase::communication]),
                     milliseconds(own.seconds[StepPhase::waiting])});
    if (has_cores) table.back().push_back(fmt::format("{:.0f}%", 100 * own.cores.wait));
  }
  return table;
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
  if (run.ranks.size() == 1) return step_chart("Step-time breakdown", bars);
  return step_chart(
      fmt::format("Stragglers at {}", format_count(std::ssize(run.ranks), "rank")), bars,
      busiest.size() > max_bars
          ? fmt::format("Shown are the {} busiest of {}, and the least busy.", max_bars - 1, busiest.size())
          : "Busiest first. A straggler spends no time waiting for the other ranks.");
}

std::string describe_hardware(const Measurement& run) {
  return fmt::format("{}; device {}{}", run.processor, run.device_description,
                     run.ranks.size() > 1 ? "; communication over " + run.transport : "");
}

Table environment_table(const Measurement& run) {
  std::map<std::string, int> ranks_on;
  for (const RankProfile& rank : run.ranks) ++ranks_on[rank.host];
  std::string hosts;
  for (const auto& [host, ranks] : ranks_on) {
    if (hosts.size() < 2000)
      hosts += fmt::format("{}{} ({})", hosts.empty() ? "" : ", ", host, format_count(ranks, "rank"));
  }
  Table table{{"Item", "Value"},
              {"Processor", run.processor},
              {"Device", run.device_description},
              {"Hosts", hosts.size() < 2000 ? hosts : fmt::format("{}, …; {} in all", hosts, ranks_on.size())},
              {"Transport", run.transport},
              {"System", run.system},
              {"ringfuse", run.build},
              {"Libraries", run.libraries},
              {"Precision", run.wire.empty() ? run.amp : fmt::format("--amp {}, --wire {}", run.amp, run.wire)}};
  if (!run.buckets.empty()) {
    table.push_back({"Gradient buckets", fmt::format("{}, with a bucket size of {:.3g} MiB", run.buckets.size(),
                                                     static_cast<double>(run.bucket_bytes) / (1 << 20))});
  }
  std::erase_if(table, [](const std::vector<std::string>& row) { return row[1].empty(); });
  return table;
}

}  // namespace ringfuse::launch
