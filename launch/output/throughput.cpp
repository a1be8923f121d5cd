#include <fmt/format.h>

#include <ringfuse/launch/output/throughput.hpp>

namespace ringfuse::launch {

std::string format_flops(double per_second) {
  const char* prefix = "MGTPE";
  for (per_second /= 1e6; per_second >= 999.5 && prefix[1] != '\0'; ++prefix) per_second /= 1000;
  return fmt::format("{:.3g} {}FLOP/s", per_second, *prefix);
}

std::string Throughput::describe(double samples_per_s) const {
  if (flops_per_sample == 0) return {};
  const double achieved = samples_per_s * flops_per_sample;
  return format_flops(achieved) +
         (peak_flops_per_s > 0 ? fmt::format(" ({:.1f}% of peak)", 100 * achieved / peak_flops_per_s) : "");
}

void Throughput::add_fields(JsonRecord& record, double samples_per_s) const {
  const double achieved = samples_per_s * flops_per_sample;
  if (tokens_per_sample > 0)
    record.emplace_back("tokens_per_s", static_cast<float>(samples_per_s * static_cast<double>(tokens_per_sample)));
  if (achieved > 0) record.emplace_back("flops_per_s", static_cast<float>(achieved));
  if (achieved > 0 && peak_flops_per_s > 0)
    record.emplace_back("utilisation", static_cast<float>(achieved / peak_flops_per_s));
}

}  // namespace ringfuse::launch
