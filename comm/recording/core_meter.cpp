#include <algorithm>
#include <filesystem>
#include <fstream>
#include <sstream>

#include <fmt/format.h>
#include <unistd.h>

#include <ringfuse/comm/profile/timeline.hpp>
#include <ringfuse/comm/recording/core_meter.hpp>
#include <ringfuse/core/machine.hpp>

namespace ringfuse::comm {
namespace {

double seconds_of_ticks(double ticks) { return ticks / static_cast<double>(sysconf(_SC_CLK_TCK)); }

/// With its descendants, such as a DataLoader's workers, whether they have ended or not.
double processor_ticks_of(int process) {
  std::string stat;
  std::getline(std::ifstream(fmt::format("/proc/{}/stat", process)), stat, '\0');
  std::istringstream fields(stat.substr(stat.rfind(')') + 1));
  std::string skipped;
  for (int field = 0; field < 11; ++field) fields >> skipped;
  std::array<double, 4> ticks{};
  for (double& each : ticks) fields >> each;
  double total = ticks[0] + ticks[1] + ticks[2] + ticks[3];
  std::error_code gone;
  for (std::filesystem::directory_iterator thread(fmt::format("/proc/{}/task", process), gone), end; thread != end;
       thread.increment(gone)) {
    std::ifstream children(thread->path() / "children");
    for (int child = 0; children >> child;) total += processor_ticks_of(child);
  }
  return total;
}

struct ProcessLoad {
  std::size_t machine = 0;
  cpu_set_t processors{};
  double cores = 0;
};

}  // namespace

CoreMeter::CoreMeter() {
  sched_getaffinity(0, sizeof processors_, &processors_);
  start_ = now();
}

CoreMeter::Counters CoreMeter::now() const {
  Counters counters{steady_seconds(), wait_.seconds(), seconds_of_ticks(processor_ticks_of(getpid()))};
  std::ifstream stat("/proc/stat");
  std::string line;
  std::getline(stat, line);  // The sum over all processors.
  while (std::getline(stat, line) && line.starts_with("cpu")) {
    std::istringstream fields(line.substr(3));
    std::size_t processor = 0;
    std::array<double, 8> ticks{};  // User, nice, system, idle, I/O, two kinds of interrupt, and stolen.
    fields >> processor;
    for (double& each : ticks) fields >> each;
    if (CPU_ISSET(processor, &processors_) == 0) continue;
    counters.busy += seconds_of_ticks(ticks[0] + ticks[1] + ticks[2]);
    counters.stolen += seconds_of_ticks(ticks[7]);
  }
  return counters;
}

std::vector<CoreUse> CoreMeter::read(World& world, double exchange_wait) const {
  const Counters end = now();
  const double wall = std::max(end.wall - start_.wall, 1e-9);
  const ProcessLoad own{std::hash<std::string>()(machine_identity()), processors_, (end.own - start_.own) / wall};
  double others = (end.busy - start_.busy + end.stolen - start_.stolen) / wall;
  for (const ProcessLoad& rank : world.all_gather(own)) {
    if (rank.machine != own.machine) continue;
    cpu_set_t common;
    CPU_AND(&common, &rank.processors, &processors_);
    // The counters advance in whole ticks, which a short measurement must not take for another program.
    others -= (rank.cores + seconds_of_ticks(2) / wall) * CPU_COUNT(&common) / std::max(CPU_COUNT(&rank.processors), 1);
  }
  const double stolen = (end.stolen - start_.stolen) / std::max(CPU_COUNT(&processors_), 1);
  const double waited = end.waited - start_.waited;
  const auto share = [wall](double seconds) { return std::clamp(seconds / wall, 0.0, 1.0); };
  return world.all_gather(CoreUse{share(waited + stolen), share(waited - exchange_wait), std::max(others, 0.0)});
}

bool are_cores_oversubscribed(World& world, const Cores& own, int threads) {
  const std::vector<std::string> machines = world.all_gather_texts(machine_identity());
  const std::vector<Cores> cores = world.all_gather_lists(own);
  const std::vector<int> all_threads = world.all_gather(threads);
  double demand = 0;  // The threads that all ranks put on this rank's cores.
  int on_node = 0;
  for (int rank = 0; rank < world.size(); ++rank) {
    if (machines[rank] != machines[world.rank()]) continue;
    const auto common =
        std::ranges::count_if(cores[rank], [&](int core) { return std::ranges::binary_search(own, core); });
    demand += static_cast<double>(all_threads[rank] * common) / static_cast<double>(cores[rank].size());
    if (world.host_of(rank) == world.host_of(world.rank())) on_node += all_threads[rank];
  }
  const bool is_oversubscribed =
      demand > 1.001 * static_cast<double>(own.size()) || on_node > core_quota().value_or(on_node);
  return std::ranges::max(world.all_gather(static_cast<char>(is_oversubscribed))) != 0;
}

}  // namespace ringfuse::comm
