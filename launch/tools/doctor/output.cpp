#include <algorithm>
#include <map>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <ringfuse/core/machine.hpp>
#include <ringfuse/core/version.hpp>
#include <ringfuse/launch/output/number_format.hpp>
#include <ringfuse/launch/output/terminal.hpp>
#include <ringfuse/launch/output/throughput.hpp>
#include <ringfuse/launch/tools/doctor/output.hpp>

namespace ringfuse::launch {
namespace {

using Rows = std::vector<std::vector<std::string>>;

/// As in "0-3,8".
std::string format_cores(const std::vector<int>& cores) {
  std::string text;
  for (std::size_t first = 0, last = 0; first < cores.size(); first = ++last) {
    while (last + 1 < cores.size() && cores[last + 1] == cores[last] + 1) ++last;
    text += fmt::format("{}{}{}", text.empty() ? "" : ",", cores[first],
                        last > first ? fmt::format("-{}", cores[last]) : "");
  }
  return text;
}

std::string format_bandwidth_range(const std::vector<Link>& links) {
  if (links.empty()) return "-";
  const auto [slowest, fastest] = std::ranges::minmax(links, {}, &Link::bytes_per_s);
  return fmt::format("{} to {}", format_bandwidth(slowest.bytes_per_s), format_bandwidth(fastest.bytes_per_s));
}

std::string format_hosts(const DoctorResults& results) {
  struct Host {
    std::vector<Link> sent, received, within;
  };
  std::map<std::string, Host> hosts;
  for (const Link& link : results.between_hosts) {
    hosts[results.ranks[link.from].host].sent.push_back(link);
    hosts[results.ranks[link.to].host].received.push_back(link);
  }
  for (const std::vector<Link>& links : results.within_hosts) {
    if (!links.empty()) hosts[results.ranks[links.front().from].host].within = links;
  }
  Rows rows{{"host", "to other hosts", "from other hosts", "within the host"}};
  for (const auto& [name, host] : hosts)
    rows.push_back({name, format_bandwidth_range(host.sent), format_bandwidth_range(host.received),
                    format_bandwidth_range(host.within)});
  return format_columns(rows);
}

}  // namespace

std::string format_doctor_text(const DoctorResults& results, const std::vector<Finding>& findings) {
  Rows rows{{"rank", "host", "cores", "device", "libraries", "compute"}};
  for (const RankInfo& rank : results.ranks) {
    rows.push_back({std::to_string(rows.size() - 1), rank.host, format_cores(rank.cores), rank.device, rank.libraries,
                    format_flops(rank.flops_per_s)});
  }
  std::string text = fmt::format("ringfuse {}, build {}\n\n{}\n", version(), build_identity(), format_columns(rows));
  if (const GpuChecks& gpu_checks = results.gpu_checks; gpu_checks.kernels > 0) {
    text += fmt::format(
        "kernels     {} kernel checks and {} collective checks agree with the CPU on every GPU\nattention   {}\n\n",
        gpu_checks.kernels, gpu_checks.collectives, gpu_checks.attention);
  }
  if (results.ranks.size() > 1) {
    const AllReduceProbe& probe = results.all_reduce;
    text += fmt::format(
        "{}\ntransport   {}\nall-reduce  correct in fp16 and fp32; bus bandwidth {} for {} MiB, latency {:.0f} us\n\n",
        format_hosts(results), results.transport, format_bandwidth(probe.bus_bytes_per_s), probe.bytes >> 20,
        1e6 * probe.latency_seconds);
  }
  for (const Finding& finding : findings) text += fmt::format("finding: {}\n", finding.message);
  if (!findings.empty()) return text + format_count(std::ssize(findings), "finding");
  return text + (results.ranks.size() > 1 ? "healthy: no slow link, slow rank or library mismatch was found"
                                          : "healthy, but only one rank was checked. Start the doctor with mpirun or "
                                            "srun to compare ranks and links");
}

std::string format_doctor_json(const DoctorResults& results, const std::vector<Finding>& findings) {
  using nlohmann::ordered_json;
  const AllReduceProbe& probe = results.all_reduce;
  ordered_json page{
      {"format_version", 1},
      {"ringfuse", version()},
      {"build", build_identity()},
      {"transport", results.transport},
      {"all_reduce",
       {{"bytes", probe.bytes}, {"bus_bytes_per_s", probe.bus_bytes_per_s}, {"latency_s", probe.latency_seconds}}}};
  if (const GpuChecks& gpu_checks = results.gpu_checks; gpu_checks.kernels > 0) {
    page["gpu_checks"] = {
        {"kernels", gpu_checks.kernels}, {"collectives", gpu_checks.collectives}, {"attention", gpu_checks.attention}};
  }
  for (const char* list : {"ranks", "links", "findings"}) page[list] = ordered_json::array();
  for (const RankInfo& rank : results.ranks) {
    page["ranks"].push_back({{"host", rank.host},
                             {"cores", rank.cores},
                             {"device", rank.device},
                             {"libraries", rank.libraries},
                             {"flops_per_s", rank.flops_per_s}});
  }
  const auto add_links = [&](const std::vector<Link>& links) {
    for (const Link& link : links)
      page["links"].push_back({{"from", link.from}, {"to", link.to}, {"bytes_per_s", link.bytes_per_s}});
  };
  add_links(results.between_hosts);
  std::ranges::for_each(results.within_hosts, add_links);
  for (const auto& [kind, host, message] : findings)
    page["findings"].push_back({{"kind", kind}, {"host", host}, {"message", message}});
  return page.dump(-1, ' ', false, ordered_json::error_handler_t::replace);
}

}  // namespace ringfuse::launch
