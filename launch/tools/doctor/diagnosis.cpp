#include <algorithm>
#include <map>
#include <set>

#include <fmt/format.h>

#include <ringfuse/launch/output/throughput.hpp>
#include <ringfuse/launch/tools/doctor/examination.hpp>

namespace ringfuse::launch {
namespace {

void judge_libraries(const std::vector<RankFacts>& ranks, std::vector<Finding>& findings) {
  std::map<std::string, int> votes;
  for (const RankFacts& rank : ranks) ++votes[rank.libraries];
  const std::string usual =
      std::ranges::max(ranks, {}, [&](const RankFacts& rank) { return votes[rank.libraries]; }).libraries;
  std::set<std::string> named;
  for (const RankFacts& rank : ranks) {
    if (rank.libraries == usual || !named.insert(rank.host).second) continue;
    findings.push_back({"libraries", rank.host,
                        fmt::format("{} has {}, but the others have {}. Load the same modules on all hosts", rank.host,
                                    rank.libraries, usual)});
  }
  const auto lacking = std::ranges::find_if(ranks, [](const RankFacts& rank) { return !rank.unchecked.empty(); });
  if (lacking != ranks.end())
    findings.push_back({"libraries", lacking->host, fmt::format("on {}, {}", lacking->host, lacking->unchecked)});
}

void judge_compute(const std::vector<RankFacts>& ranks, double slow_below, std::vector<Finding>& findings) {
  std::vector<double> speeds(ranks.size());
  std::ranges::transform(ranks, speeds.begin(), &RankFacts::flops_per_s);
  const double usual = usual_speed(speeds);
  for (std::size_t rank = 0; rank < ranks.size(); ++rank) {
    if (speeds[rank] >= slow_below * usual) continue;
    findings.push_back(
        {"compute", ranks[rank].host,
         fmt::format("rank {} on {} computes slowly: {}, where {} is usual. Look for fewer cores, another "
                     "process or a hot device there, or leave the host out",
                     rank, ranks[rank].host, format_flops(speeds[rank]), format_flops(usual))});
  }
}

void judge_network(const Examination& found, const DoctorConfig& options, std::vector<Finding>& findings) {
  const std::vector<Link>& links = found.between_hosts;
  const double usual = usual_speed(links);
  const double demanded = options.min_gigabits * 1e9 / 8;
  if (!links.empty() && usual < demanded) {
    findings.push_back(
        {"link", "",
         fmt::format("the usual link has {}, below --min-gbit {:g}. Check that {} takes the fast network",
                     format_bandwidth(usual), options.min_gigabits, found.transport)});
  }
  const Blame blame = blame_slow_links(links, std::max(options.slow_below * usual, usual < demanded ? 0 : demanded));
  for (const auto& [rank, sends, speed] : blame.ends) {
    const std::string& host = found.ranks[rank].host;
    findings.push_back(
        {"link", host,
         fmt::format(
             "{} {} slowly: at most {}, where {} is usual. Check its cable, port and adapter, or leave it out{}", host,
             sends ? "sends" : "receives", format_bandwidth(speed), format_bandwidth(usual),
             links.size() == 2 ? ". Or the other host receives slowly; a third would tell" : "")});
  }
  for (const auto& [from, to, speed] : blame.links) {
    findings.push_back(
        {"link", found.ranks[from].host,
         fmt::format("the link from {} to {} is slow: {}, where {} is usual. Check the switches between them",
                     found.ranks[from].host, found.ranks[to].host, format_bandwidth(speed), format_bandwidth(usual))});
  }
}

/// Single links differ by design here: NVLink or PCIe, one socket or two. So only a rank with no good one is named.
void judge_insides(const Examination& found, double slow_below, std::vector<Finding>& findings) {
  for (const std::vector<Link>& links : found.within_hosts) {
    if (links.size() <= 2) continue;
    const double usual = usual_speed(links);
    for (const auto& [rank, sends, speed] : blame_slow_links(links, slow_below * usual).ends) {
      const std::string& host = found.ranks[rank].host;
      findings.push_back(
          {"link", host,
           fmt::format("rank {} on {} {} slowly within its host: at most {}, where {} is usual. Check its "
                       "cores, and its GPU's slot",
                       rank, host, sends ? "sends" : "receives", format_bandwidth(speed), format_bandwidth(usual))});
    }
  }
}

}  // namespace

std::vector<Finding> diagnose(const Examination& examination, const DoctorConfig& options) {
  std::vector<Finding> findings;
  judge_libraries(examination.ranks, findings);
  judge_compute(examination.ranks, options.slow_below, findings);
  judge_network(examination, options, findings);
  judge_insides(examination, options.slow_below, findings);
  return findings;
}

}  // namespace ringfuse::launch
