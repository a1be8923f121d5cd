#include <algorithm>
#include <set>

#include <ringfuse/launch/tools/run/host_pool.hpp>

namespace ringfuse::launch::supervisor {

void HostPool::offer(const Hosts& hosts) {
  // Hosts keep their order, so that a script that lists them in any order does not move the ranks.
  Hosts ordered;
  for (const Host& earlier : offered_) {
    const auto now = std::ranges::find(hosts, earlier.name, &Host::name);
    if (now != hosts.end()) {
      ordered.push_back(*now);
    } else {
      records_.erase(earlier.name);
    }
  }
  for (const Host& host : hosts) {
    if (std::ranges::count(offered_, host.name, &Host::name) > 0) continue;
    ordered.push_back(host);
    records_.erase(host.name);
  }
  offered_ = ordered;
}

bool HostPool::is_offered(const Host& host) const {
  const auto found = std::ranges::find(offered_, host.name, &Host::name);
  return found != offered_.end() && found->slots >= host.slots;
}

void HostPool::count_failure(const std::string& name, double time) {
  ++records_[name].failures;
  records_[name].time = time;
}

void HostPool::forgive_before(double time) {
  std::erase_if(records_, [&](const auto& entry) { return entry.second.failures > 0 && entry.second.time < time; });
}

std::vector<std::string> HostPool::gone() const {
  std::vector<std::string> names;
  for (const Host& host : offered_) {
    if (record_of(host.name).is_gone) names.push_back(host.name);
  }
  return names;
}

int HostPool::live_slots() const {
  int slots = 0;
  for (const Host& host : offered_) slots += record_of(host.name).is_gone ? 0 : host.slots;
  return slots;
}

HostPool::Record HostPool::record_of(const std::string& name) const {
  return records_.contains(name) ? records_.at(name) : Record();
}

Hosts HostPool::place(int fewest, int most) const {
  // By how far a host is past the limit of failures, and then by its place.
  std::set<std::pair<int, std::size_t>> candidates;
  for (std::size_t index = 0; index < offered_.size(); ++index) {
    const Record record = record_of(offered_[index].name);
    if (!record.is_gone) candidates.emplace(std::max(record.failures - failures_to_leave_out + 1, 0), index);
  }
  Hosts placement = offered_;
  for (Host& host : placement) host.slots = 0;
  int ranks = 0;
  for (const auto& [excess, index] : candidates) {
    if (excess > 0 && ranks >= fewest) break;
    placement[index].slots = std::min(offered_[index].slots, most - ranks);
    ranks += placement[index].slots;
  }
  std::erase_if(placement, [&](const Host& host) { return host.slots == 0 || ranks < fewest; });
  return placement;
}

}  // namespace ringfuse::launch::supervisor
