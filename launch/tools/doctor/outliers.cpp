#include <algorithm>
#include <map>

#include <ringfuse/launch/tools/doctor/outliers.hpp>

namespace ringfuse::launch {

std::vector<std::vector<Link>> link_rounds(const std::vector<int>& ends) {
  // A round-robin tournament: the last seat stays while the others turn. With an odd count, that seat is empty.
  const int count = static_cast<int>(ends.size());
  const int turning = count % 2 == 0 ? count - 1 : count;
  const int matchings = count < 2 ? 0 : std::min(turning, 7);
  std::vector<std::vector<Link>> rounds;
  for (int matching = 0; matching < matchings; ++matching) {
    const int turn = matching * turning / matchings;
    std::vector<Link> round;
    if (turning < count) round.push_back({ends[turn], ends.back()});
    for (int seat = 1; 2 * seat < turning; ++seat)
      round.push_back({ends[(turn + seat) % turning], ends[(turn + turning - seat) % turning]});
    rounds.push_back(round);
    for (Link& link : round) std::swap(link.from, link.to);
    rounds.push_back(round);
  }
  return rounds;
}

double usual_speed(std::vector<double> speeds) {
  if (speeds.empty()) return 0;
  std::ranges::sort(speeds);
  return speeds[3 * speeds.size() / 4];
}

double usual_speed(const std::vector<Link>& links) {
  std::vector<double> speeds(links.size());
  std::ranges::transform(links, speeds.begin(), &Link::bytes_per_s);
  return usual_speed(std::move(speeds));
}

Blame blame_slow_links(const std::vector<Link>& links, double least_bytes_per_s) {
  Blame blame{.links = links};
  std::erase_if(blame.links, [&](const Link& link) { return link.bytes_per_s >= least_bytes_per_s; });
  for (const auto side : {&Link::from, &Link::to}) {
    std::map<int, double> best;
    for (const Link& link : links) best[link.*side] = std::max(best[link.*side], link.bytes_per_s);
    for (const auto& [end, speed] : best) {
      const auto is_its = [side, own = end](const Link& link) { return link.*side == own; };
      if (speed < least_bytes_per_s && std::erase_if(blame.links, is_its) > 0)
        blame.ends.push_back({end, side == &Link::from, speed});
    }
  }
  return blame;
}

}  // namespace ringfuse::launch
