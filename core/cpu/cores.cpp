#include <algorithm>
#include <fstream>
#include <set>

#include <fmt/format.h>
#include <omp.h>
#include <sched.h>
#include <unistd.h>

#include <ringfuse/core/cpu/cores.hpp>
#include <ringfuse/core/io/text.hpp>

namespace ringfuse::cpu {
namespace {

std::vector<int> allowed_hardware_threads() {
  std::vector<int> threads;
  // Under OMP_PROC_BIND the runtime has narrowed this thread's mask already, and its places hold the whole one.
  for (int place = 0; place < omp_get_num_places(); ++place) {
    const std::size_t known = threads.size();
    threads.resize(known + omp_get_place_num_procs(place));
    omp_get_place_proc_ids(place, threads.data() + known);
  }
  if (!threads.empty()) return threads;

  std::vector<cpu_set_t> mask(8);  // Room for 8,192.
  const std::size_t bytes = mask.size() * sizeof(cpu_set_t);
  if (sched_getaffinity(0, bytes, mask.data()) != 0) return {0};
  for (std::size_t thread = 0; thread < 8 * bytes; ++thread) {
    if (CPU_ISSET_S(thread, bytes, mask.data())) threads.push_back(static_cast<int>(thread));
  }
  return threads;
}

int core_of(int thread) {
  std::ifstream siblings(fmt::format("/sys/devices/system/cpu/cpu{}/topology/thread_siblings_list", thread));
  int first = 0;
  return siblings >> first ? first : thread;
}

}  // namespace

Cores allowed_cores() {
  Cores cores = allowed_hardware_threads();
  for (int& core : cores) core = core_of(core);
  std::sort(cores.begin(), cores.end());
  cores.erase(std::unique(cores.begin(), cores.end()), cores.end());
  return cores;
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
  const std::string_view name = facts ? io::trimmed(std::string_view(line).substr(line.find(':') + 1)) : "unnamed";
  return fmt::format("{}, {} cores", name, machine_core_count());
}

void unbind_thread() {
  std::vector<cpu_set_t> mask(8);
  const std::size_t bytes = mask.size() * sizeof(cpu_set_t);
  for (const int thread : allowed_hardware_threads()) CPU_SET_S(thread, bytes, mask.data());
  sched_setaffinity(0, bytes, mask.data());
}

std::optional<double> core_quota() {
  std::ifstream limit("/sys/fs/cgroup/cpu.max");  // "150000 100000", or "max 100000" for none.
  double time = 0;
  double period = 0;
  if (limit >> time >> period && period > 0) return time / period;
  return std::nullopt;
}

int fair_thread_count(const Cores& own, std::span<const Cores> node, std::optional<double> quota) {
  double share = 0;
  for (const int core : own) {
    const auto sharers = std::count_if(node.begin(), node.end(), [core](const Cores& cores) {
      return std::binary_search(cores.begin(), cores.end(), core);
    });
    share += 1 / static_cast<double>(sharers);
  }
  if (quota) share = std::min(share, *quota / static_cast<double>(node.size()));
  return std::max(1, static_cast<int>(share + 1e-6));
}

}  // namespace ringfuse::cpu
