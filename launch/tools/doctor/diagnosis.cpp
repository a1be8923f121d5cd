#include <algorithm>
#include <map>
#include <set>

#include <fmt/format.h>

#include <ringfuse/launch/output/number_format.hpp>
#include <ringfuse/launch/output/throughput.hpp>
#include <ringfuse/launch/tools/doctor/diagnosis.hpp>

namespace ringfuse::launch {
namespace {

void check_libraries(const std::vector<RankInfo>& ranks, std::vector<Finding>& findings) {
  std::map<std::string, int> votes;
  for (const RankInfo& rank : ranks) ++votes[rank.libraries];
  const std::string typical =
      std::ranges::max(ranks, {}, [&](const RankInfo& rank) { return votes[rank.libraries]; }).libraries;
  std::set<std::string> named;
  for (const RankInfo& rank : ranks) {
    if (rank.libraries == typical || !named.insert(rank.host).second) continue;
    findings.push_back({"libraries", rank.host,
                        fmt::format("{} has {}, but the others have {}. Load the same modules on all hosts", rank.host,
                                    rank.libraries, typical)});
  }
  const auto lacking = std::ranges::find_if(ranks, [](const RankInfo& rank) { return !rank.skip_reason.empty(); });
  if (lacking != ranks.end())
    findings.push_back({"libraries", lacking->host, fmt::format("on {}, {}", lacking->host, lacking->skip_reason)});
}

void check_compute(const std::vector<RankInfo>& ranks, double slow_below, std::vector<Finding>& findings) {
  std::vector<double> speeds(ranks.size());
  std::ranges::transform(ranks, speeds.begin(), &RankInfo::flops_per_s);
  const double typical = typical_speed(speeds);
  for (std::size_t rank = 0; rank < ranks.size(); ++rank) {
    if (speeds[rank] >= slow_below * typical) continue;
    findings.push_back(
        {"compute", ranks[rank].host,
         fmt::format("rank {} on {} computes slowly: {}, against a typical {}. Check that host for fewer cores, "
                     "another process or thermal throttling, or exclude it (sbatch --exclude)",
                     rank, ranks[rank].host, format_flops(speeds[rank]), format_flops(typical))});
  }
}

void check_links_between_hosts(const DoctorResults& results, const DoctorConfig& options,
                               std::vector<Finding>& findings) {
  const std::vector<Link>& links = results.between_hosts;
  const double typical = typical_speed(links);
  const double required = options.min_gigabits * 1e9 / 8;
  if (!links.empty() && typical < required) {
    findings.push_back({"link", "",
                        fmt::format("the typical bandwidth between hosts is {}, below --min-gbit {:g}. Check that {} "
                                    "uses the high-speed network",
                                    format_bandwidth(typical), options.min_gigabits, results.transport)});
  }
  const SlowLinks slow =
      find_slow_links(links, std::max(options.slow_below * typical, typical < required ? 0 : required));
  for (const auto& [rank, is_sender, speed] : slow.endpoints) {
    const std::string& host = results.ranks[rank].host;
    findings.push_back(
        {"link", host,
         fmt::format("{} {} slowly: at most {}, against a typical {}. Check its cable, switch port and network "
                     "adapter, or exclude it (sbatch --exclude){}",
                     host, is_sender ? "sends" : "receives", format_bandwidth(speed), format_bandwidth(typical),
                     links.size() == 2
                         ? ". The other host may be receiving slowly instead; run the doctor on three hosts to tell"
                         : "")});
  }
  for (const auto& [from, to, speed] : slow.links) {
    findings.push_back(
        {"link", results.ranks[from].host,
         fmt::format("the link from {} to {} is slow: {}, against a typical {}. Check the switches between them",
                     results.ranks[from].host, results.ranks[to].host, format_bandwidth(speed),
                     format_bandwidth(typical))});
  }
}

/// Links within a host differ by design (NVLink or PCIe, one socket or two), so only a rank with no fast link is
/// reported.
void check_links_within_hosts(const DoctorResults& results, double slow_below, std::vector<Finding>& findings) {
  for (const std::vector<Link>& links : results.within_hosts) {
    if (links.size() <= 2) continue;
    const double typical = typical_speed(links);
    for (const auto& [rank, is_sender, speed] : find_slow_links(links, slow_below * typical).endpoints) {
      const std::string& host = results.ranks[rank].host;
      findings.push_back({"link", host,
                          fmt::format("rank {} on {} {} slowly within its host: at most {}, against a typical {}. "
                                      "Check its core binding and its GPU's PCIe slot",
                                      rank, host, is_sender ? "sends" : "receives", format_bandwidth(speed),
                                      format_bandwidth(typical))});
    }
  }
}

}  // namespace

std::vector<Finding> diagnose(const DoctorResults& results, const DoctorConfig& options) {
  std::vector<Finding> findings;
  check_libraries(results.ranks, findings);
  check_compute(results.ranks, options.slow_below, findings);
  check_links_between_hosts(results, options, findings);
  check_links_within_hosts(results, options.slow_below, findings);
  return findings;
}

}  // namespace ringfuse::launch
