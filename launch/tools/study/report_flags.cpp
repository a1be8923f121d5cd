#include <algorithm>

#include <ringfuse/core/error.hpp>
#include <ringfuse/core/io/text.hpp>
#include <ringfuse/launch/config/parse_value.hpp>
#include <ringfuse/launch/tools/study/report_flags.hpp>

namespace ringfuse::launch {
namespace {

double parse_bit_rate(const std::string& text) {
  const std::string lower = io::lower_case(text);
  const std::size_t digits = std::min(lower.find_first_not_of("0123456789."), lower.size());
  const std::optional<double> number = io::to_number(lower.substr(0, digits));
  for (const auto& [prefix, factor] : {std::pair("m", 1e6), {"g", 1e9}, {"t", 1e12}}) {
    for (const char* unit : {"bit", "bit/s", "bps"}) {
      if (number && *number >= 1e-3 && *number <= 1e6 && lower.substr(digits) == std::string(prefix) + unit)
        return *number * factor;
    }
  }
  throw InputError("expected rates as in 100mbit,25gbit");
}

double parse_run_length(const std::string& text) {
  double samples = 1;
  for (const std::string& factor : io::split(text, 'x')) samples *= std::max(io::to_number(factor).value_or(0), 0.0);
  if (!text.empty() && samples >= 1 && samples <= 1e18) return samples;
  throw InputError("expected from 1 to 1e18 samples, as in 1.2e8, or epochs times samples, as in 90x1281167");
}

}  // namespace

FlagGroup report_flags(ReportSettings& settings) {
  const auto scaled = [](double& field, double unit, std::string_view expected, double lowest, double highest) {
    return [=, &field](const std::string& value) {
      field = unit * parse_number(value, expected, [=](double x) { return x >= lowest && x <= highest; });
    };
  };
  return {"Report",
          {{"run-samples", "N", "the length of the run to give the costs for, as in 1.2e8 or 90x1281167 (default: 1e6)",
            [&settings](const std::string& value) { settings.run_samples = parse_run_length(value); }},
           {"peak-tflops", "X", "one rank's peak TFLOP/s, for the share of it (default: that of a known GPU)",
            scaled(settings.peak_flops_per_s, 1e12, "a number from 0.000001 to 1,000,000", 1e-6, 1e6)},
           {"min-efficiency", "PERCENT", "the parallel efficiency that a recommended size must keep (default: 80)",
            scaled(settings.min_efficiency, 0.01, "a percentage from 1 to 100, as in 70", 1, 100)},
           {"machine", "NAME", "the machine's name (default: SLURM's for the cluster, or the first host's)",
            [&settings](const std::string& value) { settings.machine = value; }}}};
}

FlagGroup prediction_flags(std::vector<NetworkSpec>& networks) {
  const auto set_rates = [&networks](const std::string& value) {
    const double latency = networks.empty() ? 0 : networks[0].latency;
    networks.clear();
    for (const std::string& rate : parse_list(value)) networks.push_back({parse_bit_rate(rate), latency});
    if (networks.size() > 7) throw InputError("expected up to 7 rates");
  };
  const auto set_latency = [&networks](const std::string& value) {
    const double microseconds =
        parse_number(value, "a number above 0, up to 1,000,000", [](double x) { return x > 0 && x <= 1e6; });
    if (networks.empty()) networks.emplace_back();
    for (NetworkSpec& network : networks) network.latency = microseconds / 1e6;
  };
  return {
      "Prediction",
      {{"network", "LIST", "also predict weak scaling for these link rates between nodes, as in 10gbit,100gbit",
        set_rates},
       {"latency-us", "X", "the latency per hop to predict for, in microseconds (default: as measured)", set_latency}}};
}

}  // namespace ringfuse::launch
