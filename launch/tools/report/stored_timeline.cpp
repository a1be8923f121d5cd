#include <algorithm>
#include <set>

#include <ringfuse/core/io/text.hpp>
#include <ringfuse/launch/output/versioned_json.hpp>
#include <ringfuse/launch/tools/report/stored_timeline.hpp>

namespace ringfuse::launch {
namespace {

constexpr std::int64_t timeline_format_version = 1;

StepPhase phase_named(const std::string& name) {
  const auto* found = std::ranges::find(phase_names, name == "exchange" ? "communication" : name);
  return found != phase_names.end() ? static_cast<StepPhase>(found - phase_names.begin()) : StepPhase::other;
}

void add_event(StoredTimeline& timeline, const json::Node& event, const std::filesystem::path& path) {
  const json::Node arguments = event.value("args", json::Node::object());
  const std::string name = event.value("name", "");
  if (const auto version = arguments.value<std::int64_t>("format_version", 0); version > timeline_format_version) {
    throw InputError(fmt::format("{} has format version {}, but this ringfuse reads {}. Use a newer release",
                                 path.string(), version, timeline_format_version));
  }
  const auto rank = event.value<std::int64_t>("pid", 0);
  if (name == "process_name" && event.value("ph", "") == "M") timeline.ranks[rank].name = arguments.value("name", "");
  if (event.value("ph", "") != "X") return;
  StoredTimeline::Span span{arguments.value<std::int64_t>("step", 0), event.value("ts", 0.0) / 1e6,
                            event.value("dur", 0.0) / 1e6};
  if (!(std::abs(span.begin) < 1e9 && span.seconds >= 0 && span.seconds < 1e9)) return;
  const bool computes = event.value("cat", "") == "compute";
  span.phase = computes ? phase_named(name) : StepPhase::communication;
  (computes ? timeline.ranks[rank].phases : timeline.ranks[rank].collectives).push_back(span);
  if (computes || rank != timeline.ranks.begin()->first) return;
  StoredTimeline::CollectiveTotals& totals =
      timeline.collectives[io::lower_case(arguments.value("activity", "collective"))];
  ++totals.calls;
  totals.bytes += std::clamp(arguments.value("bytes", 0.0), 0.0, 1e18);
  totals.seconds += span.seconds;
}

}  // namespace

std::vector<std::int64_t> StoredTimeline::whole_steps() const {
  std::map<std::int64_t, std::size_t> ranks_in;
  for (const auto& [number, rank] : ranks) {
    std::set<std::int64_t> own;
    for (const Span& span : rank.phases) own.insert(span.step);
    for (const std::int64_t step : own) ++ranks_in[step];
  }
  std::vector<std::int64_t> steps;
  for (const auto& [step, count] : ranks_in) {
    if (count == ranks.size() && step > 0) steps.push_back(step);
  }
  // A program's last span lasts until it ends, and its first steps allocate and compile.
  if (steps.size() > 1) steps.pop_back();
  if (steps.size() > 3) std::erase_if(steps, [](std::int64_t step) { return step <= 3; });
  return steps;
}

std::optional<Measurement> StoredTimeline::breakdown() const {
  const std::vector<std::int64_t> steps = whole_steps();
  if (steps.empty()) return std::nullopt;
  const auto count = static_cast<double>(steps.size());
  Measurement run{.steps = std::ssize(steps)};
  std::vector<double> least_exchange(steps.size(), HUGE_VAL);
  std::set<std::string> hosts;
  for (const auto& [number, rank] : ranks) {
    const std::size_t on = rank.name.find(" on ");
    RankProfile& profile =
        run.ranks.emplace_back(RankProfile{on != std::string::npos ? rank.name.substr(on + 4) : rank.name, 1});
    hosts.insert(profile.host);
    std::vector<double> exchange(steps.size());
    for (const Span& span : rank.phases) {
      const auto step = std::ranges::lower_bound(steps, span.step);
      if (step == steps.end() || *step != span.step) continue;
      profile.seconds[span.phase] += span.seconds / count;
      if (span.phase == StepPhase::communication) exchange[step - steps.begin()] += span.seconds;
    }
    std::ranges::transform(least_exchange, exchange, least_exchange.begin(),
                           [](double a, double b) { return std::min(a, b); });
  }
  // The rank that came last has waited for nobody.
  const double communication = std::accumulate(least_exchange.begin(), least_exchange.end(), 0.0) / count;
  for (RankProfile& rank : run.ranks) {
    rank.seconds[StepPhase::waiting] = std::max(rank.seconds[StepPhase::communication] - communication, 0.0);
    rank.seconds[StepPhase::communication] = communication;
  }
  run.nodes = std::ssize(hosts);
  return run.is_valid() ? std::optional(run) : std::nullopt;
}

StoredTimeline read_timeline(const std::filesystem::path& path) {
  const auto damaged = [&](std::string_view reason) {
    return InputError(
        fmt::format("{} is a damaged timeline ({:.80}). Restore it, or trace again", path.string(), reason));
  };
  StoredTimeline timeline;
  // Each event is dropped once it is read, since a long trace has millions.
  const auto take_event = [&](int depth, json::Node::parse_event_t event, json::Node& parsed) {
    if (depth > 16) throw damaged("it is nested too deeply");
    if (depth != 1 || event != json::Node::parse_event_t::object_end) return true;
    add_event(timeline, parsed, path);
    return false;
  };
  try {
    [[maybe_unused]] const json::Node rest = json::Node::parse(io::read_whole(path).text(), take_event);
  } catch (const json::Node::exception& error) {
    throw damaged(error.what());
  }
  return timeline;
}

}  // namespace ringfuse::launch
