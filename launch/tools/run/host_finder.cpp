#include <algorithm>
#include <map>
#include <utility>

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sys/wait.h>
#include <unistd.h>

#include <ringfuse/core/machine.hpp>
#include <ringfuse/launch/tools/run/failure_log.hpp>
#include <ringfuse/launch/tools/run/host_finder.hpp>
#include <ringfuse/launch/tools/run/signals.hpp>

namespace ringfuse::launch::supervisor {
namespace {

/// For a host that the job cannot do without, or before it is known how long a launch takes.
constexpr double patient_probe_seconds = 30;

}  // namespace

HostFinder::HostFinder(const Request& request, const Launcher& launcher)
    : request_(request),
      launcher_(launcher),
      inherited_children_(children_of(getpid())),
      probes_(launcher),
      probe_seconds_(patient_probe_seconds) {
  pool_.offer(request.hosts);
  if (!request.discovery_script.empty()) discovery_.emplace(request);
  // A first start that needs all hosts, or has SLURM's word for them, gains nothing from a probe.
  if (total_slots(request.hosts) > request.min_ranks && request.slurm_job.empty()) return;
  for (const Host& host : request.hosts) alive_.insert(host.name);
}

HostFinder::~HostFinder() { kill_leftovers(); }

void HostFinder::kill_leftovers() {
  if (discovery_) discovery_->cancel();
  probes_.cancel();
  for (const Stopwatch waited; !kill_descendants(inherited_children_) && waited.seconds() < 2;) pause_for(0.005);
  while (waitpid(-1, nullptr, WNOHANG) > 0) {
  }
}

std::set<std::string> HostFinder::probe(const std::set<std::string>& hosts, double seconds) {
  if (hosts.empty()) return {};
  std::set<std::string> silent;
  for (const std::string& host : hosts) probes_.add(host);
  for (; probes_.is_busy() && !is_asked_to_stop(); pause_for(0.02)) {
    for (const auto& [host, has_answered] : probes_.poll(seconds)) (has_answered ? alive_ : silent).insert(host);
  }
  kill_leftovers();
  return silent;
}

bool HostFinder::may_grow(const Hosts& placement, int fewest) {
  if (!discovery_) return false;
  for (const auto& [host, has_answered] : probes_.poll(probe_seconds_)) {
    pool_.set_gone(host, !has_answered);
    if (has_answered) alive_.insert(host);
  }
  if (total_slots(placement) >= request_.max_ranks) return false;
  if (since_probing_gone_.seconds() > patient_probe_seconds) {
    for (const std::string& host : pool_.gone()) probes_.add(host);
    since_probing_gone_ = {};
  }
  const Hosts larger = plan(fewest);
  bool are_all_alive = total_slots(larger) > total_slots(placement);
  for (const Host& host : larger) {
    if (alive_.contains(host.name)) continue;
    probes_.add(host.name);
    are_all_alive = false;
  }
  return are_all_alive;
}

void HostFinder::set_launch_seconds(double seconds) { probe_seconds_ = std::max(5.0, 3 * seconds); }

bool HostFinder::poll() {
  if (request_.host_cooldown) pool_.forgive_before(seconds_since_launch() - *request_.host_cooldown);
  const std::optional<Hosts> found = discovery_ ? discovery_->poll() : std::nullopt;
  if (found) pool_.offer(*found);
  if (found) std::erase_if(alive_, [&](const std::string& name) { return !pool_.is_offered({name, 1}); });
  return found.has_value();
}

std::optional<std::string> HostFinder::find_withdrawn(const Hosts& placement) const {
  const auto found = std::ranges::find_if(placement, [&](const Host& host) { return !pool_.is_offered(host); });
  return found != placement.end() ? std::optional(found->name) : std::nullopt;
}

void HostFinder::examine(const Hosts& placement, Outcome& outcome, bool has_saved) {
  kill_leftovers();
  has_started_ = true;
  alive_.clear();
  for (const Host& host : placement) alive_.insert(host.name);
  if (!outcome.failure || is_asked_to_stop() || outcome.was_terminated) return;

  Failure& failure = *outcome.failure;
  std::map<std::string, std::string> reasons;
  for (const std::string& host : outcome.lost_hosts)
    reasons[host] = failure.kind == Failure::Kind::host_lost ? "it is shutting down" : "it does not answer";
  // SLURM kills a node's processes one by one, so an agent there may have lived to report its rank's death.
  for (const std::string& host : launcher_.removed_by_slurm(placement))
    reasons[host] = "SLURM has taken it out of the job";
  // One lost host explains why the launcher has killed the agents on all others.
  if (reasons.empty()) {
    for (const std::string& host : probe(outcome.doubtful_hosts, probe_seconds_)) reasons[host] = "it does not answer";
  }
  std::erase_if(reasons, [](const auto& entry) { return is_local(entry.first); });
  for (const auto& [host, reason] : reasons) {
    pool_.count_failure(host, seconds_since_launch());
    pool_.set_gone(host, true);
    alive_.erase(host);
  }
  if (!reasons.empty()) {
    failure = {Failure::Kind::host_lost, -1, reasons.begin()->first};
    for (const auto& [host, reason] : reasons)
      failure.cause += fmt::format("{}{} is lost: {}", failure.cause.empty() ? "" : "; ", host, reason);
    latest_culprit_.clear();
  } else if (!outcome.dead_links.empty()) {
    count_dead_links(outcome.dead_links, has_saved);
    latest_culprit_.clear();
  } else if (failure.kind != Failure::Kind::host_lost) {
    // With an InfiniBand link down, the start after the first stall hangs before any rank can be blamed.
    if (!failure.host.empty() || has_saved) latest_culprit_ = failure.host;
    if (!latest_culprit_.empty()) pool_.count_failure(latest_culprit_, seconds_since_launch());
  }
}

void HostFinder::count_dead_links(const std::set<Link>& links, bool has_saved) {
  const auto ends_all = [&](const std::string& host) {
    return std::ranges::all_of(links, [&](const Link& link) { return link.first == host || link.second == host; });
  };
  // Links without a common end point to a switch, which may be back by now.
  const bool has_common_end = ends_all(links.begin()->first) || ends_all(links.begin()->second);
  const bool is_repeated = !has_saved && !ends_of_dead_links_.empty();
  for (const Link& link : links) {
    ends_of_dead_links_.insert({link.first, link.second});
    if (has_common_end || is_repeated) pool_.count_dead_link(link, seconds_since_launch());
  }
}

Hosts HostFinder::place_on_live_hosts(int fewest) {
  while (!is_asked_to_stop()) {
    Hosts placement = plan(fewest);
    std::set<std::string> untried;
    for (const Host& host : placement) {
      if (!alive_.contains(host.name)) untried.insert(host.name);
    }
    const std::set<std::string> silent = probe(untried, probe_seconds_);
    if (silent.empty()) return placement;
    for (const std::string& host : silent) {
      pool_.set_gone(host, true);
      say(host + " is left out: it does not answer");
    }
  }
  return {};
}

Hosts HostFinder::find(int fewest) {
  // A restart does not wait long for the script, which may be slow or failing.
  for (const Stopwatch waited; discovery_ && !poll() && !is_asked_to_stop(); pause_for(0.01)) {
    if (has_started_ && waited.seconds() > 2) break;
  }
  bool has_said_wait = false;
  for (const Stopwatch waited; !is_asked_to_stop(); poll()) {
    if (Hosts placement = place_on_live_hosts(fewest); !placement.empty()) return placement;
    const std::vector<std::string> gone = pool_.gone();
    const std::set<std::string> silent =
        probe({gone.begin(), gone.end()}, discovery_ ? probe_seconds_ : patient_probe_seconds);
    for (const std::string& host : gone) {
      if (!silent.contains(host)) pool_.set_gone(host, false);
    }
    if (silent.size() < gone.size()) continue;
    if (waited.seconds() >= request_.wait_for_hosts) break;
    if (!std::exchange(has_said_wait, true))
      say(fmt::format("{}; waiting up to {:g} s", describe_shortage(fewest), request_.wait_for_hosts));
    for (const Stopwatch paused; paused.seconds() < 2 && !is_asked_to_stop() && !poll();) pause_for(0.05);
  }
  return {};
}

std::string HostFinder::describe_shortage(int fewest) const {
  const std::vector<std::string> gone = pool_.gone();
  return fmt::format("the hosts have slots for {} of the {} ranks that are needed{}", pool_.live_slots(), fewest,
                     gone.empty() ? "" : fmt::format(", since there is no answer from {}", fmt::join(gone, ", ")));
}

}  // namespace ringfuse::launch::supervisor
