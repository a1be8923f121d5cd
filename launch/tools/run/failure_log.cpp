#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>
#include <ctime>
#include <map>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <ringfuse/comm/profile/json_text.hpp>
#include <ringfuse/core/io/utf8.hpp>
#include <ringfuse/launch/tools/run/failure_log.hpp>

namespace ringfuse::launch::supervisor {
namespace {

std::string utc_date() {
  const std::time_t now = std::time(nullptr);
  std::array<char, 32> text{};
  std::strftime(text.data(), text.size(), "%FT%TZ", std::gmtime(&now));
  return text.data();
}

std::string count_failures(std::size_t count) { return fmt::format("{} failure{}", count, count == 1 ? "" : "s"); }

}  // namespace

void say(std::string_view message) {
  (void)std::fputs(fmt::format("ringfuse run: {}\n", io::printable(message)).c_str(), stderr);
}

void FailureLog::add(const Failure& failure, int ranks, std::int64_t step, double kept_time, double failure_time) {
  end_restart(kept_time);
  entries_.push_back({failure, utc_date(), ranks, step, failure_time, std::max(failure_time - kept_time, 0.0)});
}

void FailureLog::end_restart(double time) {
  if (!entries_.empty() && !entries_.back().restart_seconds)
    entries_.back().restart_seconds = std::max(time - entries_.back().time, 0.0);
}

double FailureLog::lost_seconds() const {
  double sum = 0;
  for (const Entry& entry : entries_) sum += entry.lost_seconds;
  return sum;
}

double FailureLog::restart_seconds(double now) const {
  double sum = 0;
  for (const Entry& entry : entries_) sum += entry.restart_seconds.value_or(now - entry.time);
  return sum;
}

std::string FailureLog::describe_latest() const {
  const Entry& entry = entries_.back();
  return fmt::format(
      "{} {}; {:.1f} s of work is lost, {}", entry.date, entry.failure.cause, entry.lost_seconds,
      entry.step > 0 ? fmt::format("back to checkpoint {}", entry.step) : "with no new checkpoint reported");
}

std::vector<std::string> FailureLog::summarize(double now) const {
  const double cost = lost_seconds() + restart_seconds(now);
  std::vector<std::string> lines{
      fmt::format("{} cost {:.1f} s of {:.1f} s ({:.1f}%): {:.1f} s of lost work, and {:.1f} s to restart",
                  count_failures(size()), cost, now, 100 * cost / now, lost_seconds(), restart_seconds(now))};
  std::map<std::string, std::vector<const Entry*>> by_host;
  for (const Entry& entry : entries_) by_host[entry.failure.host].push_back(&entry);
  for (const auto& [host, entries] : by_host) {
    lines.push_back(fmt::format("  {}: {}{}{}", host.empty() ? "no one host" : host, count_failures(entries.size()),
                                entries.size() > 1 ? "; the last: " : ": ", entries.back()->failure.cause));
  }
  return lines;
}

std::string FailureLog::to_json(double now, int restarts, std::optional<int> status, std::size_t most) const {
  const auto number_or_null = [](std::int64_t number, bool is_known) {
    return is_known ? std::to_string(number) : "null";
  };
  std::vector<std::string> objects;
  for (std::size_t index = size() - std::min(most, size()); index < size(); ++index) {
    const Entry& entry = entries_[index];
    const Failure& failure = entry.failure;
    constexpr std::array kinds{"error", "rank_lost", "host_lost", "link_lost"};
    objects.push_back(fmt::format(
        R"({{"time": "{}", "kind": "{}", "rank": {}, "host": {}, "cause": {}, "ranks": {}, "checkpoint": {}, )"
        R"("lost_s": {:.3f}, "restart_s": {:.3f}}})",
        entry.date, kinds.at(static_cast<std::size_t>(failure.kind)), number_or_null(failure.rank, failure.rank >= 0),
        failure.host.empty() ? "null" : comm::to_json_text(failure.host), comm::to_json_text(failure.cause),
        entry.ranks, number_or_null(entry.step, entry.step > 0), entry.lost_seconds,
        entry.restart_seconds.value_or(now - entry.time)));
  }
  const std::chrono::duration<double> epoch = std::chrono::system_clock::now().time_since_epoch();
  const bool is_restarting = !status && !entries_.empty() && !entries_.back().restart_seconds;
  return fmt::format(
      R"({{"format_version": 1, "status": {}, "written_at": {:.3f}, "seconds": {:.3f}, "restarts": {}, "is_restarting": {}, )"
      R"("failure_count": {}, "lost_s": {:.3f}, "restart_s": {:.3f}, "failures": [{}]}})",
      number_or_null(status.value_or(0), status.has_value()), epoch.count(), now, restarts, is_restarting, size(),
      lost_seconds(), restart_seconds(now), fmt::join(objects, ", "));
}

}  // namespace ringfuse::launch::supervisor
