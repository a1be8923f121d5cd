#include <fstream>
#include <set>
#include <sstream>

#include <fmt/format.h>
#include <sched.h>
#include <unistd.h>

#include <ringfuse/core/processor.hpp>

namespace ringfuse {
namespace {

int core_of(int thread) {
  std::ifstream siblings(fmt::format("/sys/devices/system/cpu/cpu{}/topology/thread_siblings_list", thread));
  int first = 0;
  return siblings >> first ? first : thread;
}

}  // namespace

std::vector<int> affinity_mask() {
  std::vector<int> threads;
  std::vector<cpu_set_t> mask(8);  // Room for 8,192.
  const std::size_t bytes = mask.size() * sizeof(cpu_set_t);
  if (sched_getaffinity(0, bytes, mask.data()) != 0) return {0};
  for (std::size_t thread = 0; thread < 8 * bytes; ++thread) {
    if (CPU_ISSET_S(thread, bytes, mask.data())) threads.push_back(static_cast<int>(thread));
  }
  return threads;
}

Cores cores_of(const std::vector<int>& hardware_threads) {
  std::set<int> cores;
  for (const int thread : hardware_threads) cores.insert(core_of(thread));
  return {cores.begin(), cores.end()};
}

int machine_core_count() {
  std::set<int> cores;
  for (int thread = 0; thread < sysconf(_SC_NPROCESSORS_ONLN); ++thread) cores.insert(core_of(thread));
  return static_cast<int>(cores.size());
}

std::string processor_name() {
  std::ifstream facts("/proc/cpuinfo");
  std::string line;
  while (std::getline(facts, line) && !line.starts_with("model name")) {
  }
  std::string name = "unnamed";
  if (facts) std::getline(std::istringstream(line.substr(line.find(':') + 1)) >> std::ws, name);
  return fmt::format("{}, {} cores", name, machine_core_count());
}

std::optional<double> core_quota() {
  std::ifstream limit("/sys/fs/cgroup/cpu.max");  // "150000 100000", or "max 100000" for none.
  double time = 0;
  double period = 0;
  if (limit >> time >> period && period > 0) return time / period;
  return std::nullopt;
}

}  // namespace ringfuse
