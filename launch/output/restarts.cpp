#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdlib>

#include <nlohmann/json.hpp>

#include <ringfuse/comm/watchdog/job_record.hpp>
#include <ringfuse/launch/output/restarts.hpp>

namespace ringfuse::launch {
namespace {

/// Not an object if there is none.
nlohmann::ordered_json read_run_summary() {
  const char* text = std::getenv(comm::run_summary_variable);
  return nlohmann::ordered_json::parse(text != nullptr ? text : "", nullptr, /*allow_exceptions=*/false);
}

}  // namespace

int first_rank_count(int ranks) {
  const char* text = std::getenv(comm::first_ranks_variable);
  const auto first = static_cast<int>(text != nullptr ? std::strtol(text, nullptr, 10) : 0);
  return first > 0 ? first : ranks;
}

std::optional<FailuresSoFar> failures_so_far() {
  const nlohmann::ordered_json summary = read_run_summary();
  if (!summary.is_object()) return std::nullopt;
  return FailuresSoFar{summary.value("failure_count", std::int64_t{0}), summary.value("seconds", 0.0)};
}

JsonRecord describe_restarts() {
  nlohmann::ordered_json summary = read_run_summary();
  if (!summary.is_object()) return {};
  if (summary.value("is_restarting", false) && !summary["failures"].empty()) {
    const std::chrono::duration<double> now = std::chrono::system_clock::now().time_since_epoch();
    const double since = std::max(now.count() - summary.value("written_at", now.count()), 0.0);
    for (nlohmann::ordered_json* each : {&summary["failures"].back(), &summary})
      (*each)["restart_s"] = std::round(1000 * (each->value("restart_s", 0.0) + since)) / 1000;
  }
  return {{"restarts", summary.value("restarts", std::int64_t{0})},
          {"lost_s", summary.value("lost_s", 0.0)},
          {"restart_s", summary.value("restart_s", 0.0)},
          {"failures", JsonText{summary["failures"].dump()}}};
}

}  // namespace ringfuse::launch
