#include <algorithm>
#include <map>

#include <ringfuse/launch/tools/doctor/links.hpp>

namespace ringfuse::launch {

std::vector<std::vector<Link>> link_rounds(const std::vector<int>& endpoints) {
  // A round-robin tournament: the last seat stays while the others turn. With an odd count, that seat is empty.
  const int count = static_cast<int>(endpoints.size());
  const int turning = count % 2 == 0 ? count - 1 : count;
  const int matchings = count < 2 ? 0 : std::min(turning, 7);
  std::vector<std::vector<Link>> rounds;
  for (int matching = 0; matching < matchings; ++matching) {
    const int turn = matching * turning / matchings;
    std::vector<Link> round;
    if (turning < count) round.push_back({endpoints[turn], endpoints.back()});
    for (int seat = 1; 2 * seat < turning; ++seat)
      round.push_back({endpoints[(turn + seat) % turning], endpoints[(turn + turning - seat) % turning]});
    rounds.push_back(round);
    for (Link& link : round) std::swap(link.from, link.to);
    rounds.push_back(round);
  }
  return rounds;
}

double typical_speed(std::vector<double> speeds) {
  if (speeds.empty()) return 0;
  std::ranges::sort(speeds);
  return speeds[3 * speeds.size() / 4];
}

double typical_speed(const std::vector<Link>& links) {
  std::vector<double> speeds(links.size());
  std::ranges::transform(links, speeds.begin(), &Link::bytes_per_s);
  return typical_speed(std::move(speeds));
}

SlowLinks find_slow_links(const std::vector<Link>& links, double min_bytes_per_s) {
  SlowLinks slow{.links = links};
  std::erase_if(slow.links, [&](const Link& link) { return link.bytes_per_s >= min_bytes_per_s; });
  for (const auto side : {&Link::from, &Link::to}) {
    std::map<int, double> best;
    for (const Link& link : links) best[link.*side] = std::max(best[link.*side], link.bytes_per_s);
    for (const auto& [endpoint, speed] : best) {
      const auto is_its = [side, own = endpoint](const Link& link) { return link.*side == own; };
      if (speed < min_bytes_per_s && std::erase_if(slow.links, is_its) > 0)
        slow.endpoints.push_back({endpoint, side == &Link::from, speed});
    }
  }
  return slow;
}

}  // namespace ringfuse::launch
