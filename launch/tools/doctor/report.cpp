#include <algorithm>
#include <map>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <ringfuse/core/machine.hpp>
#include <ringfuse/core/version.hpp>
#include <ringfuse/launch/output/terminal.hpp>
#include <ringfuse/launch/output/throughput.hpp>
#include <ringfuse/launch/tools/doctor/examination.hpp>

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

std::string format_span(const std::vector<Link>& links) {
  if (links.empty()) return "-";
  const auto [slowest, fastest] = std::ranges::minmax(links, {}, &Link::bytes_per_s);
  return fmt::format("{} to {}", format_bandwidth(slowest.bytes_per_s), format_bandwidth(fastest.bytes_per_s));
}

std::string format_hosts(const Examination& found) {
  struct Host {
    std::vector<Link> sent, received, within;
  };
  std::map<std::string, Host> hosts;
  for (const Link& link : found.between_hosts) {
    hosts[found.ranks[link.from].host].sent.push_back(link);
    hosts[found.ranks[link.to].host].received.push_back(link);
  }
  for (const std::vector<Link>& links : found.within_hosts) {
    if (!links.empty()) hosts[found.ranks[links.front().from].host].within = links;
  }
  Rows rows{{"host", "to other hosts", "from other hosts", "between its ranks"}};
  for (const auto& [name, host] : hosts)
    rows.push_back({name, format_span(host.sent), format_span(host.received), format_span(host.within)});
  return format_columns(rows);
}

}  // namespace

std::string format_bandwidth(double bytes_per_s) {
  const double megabits = 8e-6 * bytes_per_s;
  if (megabits >= 999'500) return fmt::format("{:.0f} Gbit/s", megabits / 1000);
  return megabits < 999.5 ? fmt::format("{:.3g} Mbit/s", megabits) : fmt::format("{:.3g} Gbit/s", megabits / 1000);
}

std::string format_examination(const Examination& examination, const std::vector<Finding>& findings) {
  Rows rows{{"rank", "host", "cores", "device", "libraries", "compute"}};
  for (const RankFacts& rank : examination.ranks) {
    rows.push_back({std::to_string(rows.size() - 1), rank.host, format_cores(rank.cores), rank.device, rank.libraries,
                    format_flops(rank.flops_per_s)});
  }
  std::string text = fmt::format("ringfuse {}, build {}\n\n{}\n", version(), build_identity(), format_columns(rows));
  if (const GpuComparison& compared = examination.compared; compared.kernels > 0) {
    text += fmt::format(
        "kernels     {} checks of kernels and {} of collectives agree with the CPU, on each GPU\nattention   {}\n\n",
        compared.kernels, compared.collectives, compared.attention);
  }
  if (examination.ranks.size() > 1) {
    const AllReduceProbe& probe = examination.all_reduce;
    text += fmt::format(
        "{}\ntransport   {}\nall-reduce  correct in fp16 and fp32; {} MiB at a bus bandwidth of {}, one value in "
        "{:.0f} us\n\n",
        format_hosts(examination), examination.transport, probe.bytes >> 20, format_bandwidth(probe.bus_bytes_per_s),
        1e6 * probe.latency_seconds);
  }
  for (const Finding& finding : findings) text += fmt::format("finding: {}\n", finding.message);
  if (!findings.empty()) return text + fmt::format("{} finding{}", findings.size(), findings.size() == 1 ? "" : "s");
  return text + (examination.ranks.size() > 1
                     ? "healthy: nothing is slow or unlike the rest"
                     : "healthy, but one rank has none to compare with: start it under mpirun or srun");
}

std::string examination_as_json(const Examination& examination, const std::vector<Finding>& findings) {
  using nlohmann::ordered_json;
  const AllReduceProbe& probe = examination.all_reduce;
  ordered_json page{
      {"format_version", 1},
      {"ringfuse", version()},
      {"build", build_identity()},
      {"transport", examination.transport},
      {"all_reduce",
       {{"bytes", probe.bytes}, {"bus_bytes_per_s", probe.bus_bytes_per_s}, {"latency_s", probe.latency_seconds}}}};
  if (const GpuComparison& compared = examination.compared; compared.kernels > 0) {
    page["gpu_checks"] = {
        {"kernels", compared.kernels}, {"collectives", compared.collectives}, {"attention", compared.attention}};
  }
  for (const char* list : {"ranks", "links", "findings"}) page[list] = ordered_json::array();
  for (const RankFacts& rank : examination.ranks) {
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
  add_links(examination.between_hosts);
  std::ranges::for_each(examination.within_hosts, add_links);
  for (const auto& [kind, host, message] : findings)
    page["findings"].push_back({{"kind", kind}, {"host", host}, {"message", message}});
  return page.dump(-1, ' ', false, ordered_json::error_handler_t::replace);
}

}  // namespace ringfuse::launch
