#include <algorithm>
#include <set>
#include <tuple>

#include <ringfuse/launch/tools/run/host_pool.hpp>

namespace ringfuse::launch::supervisor {
namespace {

bool ends_at(const Link& link, const std::string& name) { return link.first == name || link.second == name; }

}  // namespace

void HostPool::offer(const Hosts& hosts) {
  // Hosts keep their order, so that a script that lists them in any order does not move the ranks.
  Hosts ordered;
  for (const Host& earlier : offered_) {
    const auto now = std::ranges::find(hosts, earlier.name, &Host::name);
    if (now != hosts.end()) {
      ordered.push_back(*now);
    } else {
      records_.erase(earlier.name);
      std::erase_if(dead_links_, [&](const auto& entry) { return ends_at(entry.first, earlier.name); });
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
  std::erase_if(dead_links_, [&](const auto& entry) { return entry.second < time; });
}

/// A host whose adapter has failed is at the end of the most dead links. Of one link's ends, either will do.
std::set<std::string> HostPool::ends_to_leave_out() const {
  std::set<Link> links;
  for (const auto& [link, time] : dead_links_) {
    if (is_offered({link.first, 1}) && is_offered({link.second, 1}) && !record_of(link.first).is_gone &&
        !record_of(link.second).is_gone)
      links.insert(link);
  }
  const auto blame = [&](const Host& host) {
    return std::tuple(std::ranges::count_if(links, [&](const Link& link) { return ends_at(link, host.name); }),
                      record_of(host.name).failures, -host.slots);
  };
  std::set<std::string> ends;
  while (!links.empty()) {
    const std::string& worst = std::ranges::max_element(offered_.rbegin(), offered_.rend(), {}, blame)->name;
    std::erase_if(links, [&](const Link& link) { return ends_at(link, worst); });
    ends.insert(worst);
  }
  return ends;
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
  // By whether a dead link is blamed on a host, by how far it is past the limit of failures, and by its place.
  std::set<std::tuple<bool, int, std::size_t>> candidates;
  const std::set<std::string> blamed = ends_to_leave_out();
  for (std::size_t index = 0; index < offered_.size(); ++index) {
    const std::string& name = offered_[index].name;
    const Record record = record_of(name);
    if (!record.is_gone)
      candidates.emplace(blamed.contains(name), std::max(record.failures - failures_to_leave_out + 1, 0), index);
  }
  Hosts placement = offered_;
  for (Host& host : placement) host.slots = 0;
  int ranks = 0;
  for (const auto& [is_blamed, excess, index] : candidates) {
    if ((is_blamed || excess > 0) && ranks >= fewest) break;
    placement[index].slots = std::min(offered_[index].slots, most - ranks);
    ranks += placement[index].slots;
  }
  std::erase_if(placement, [&](const Host& host) { return host.slots == 0 || ranks < fewest; });
  return placement;
}

}  // namespace ringfuse::launch::supervisor
