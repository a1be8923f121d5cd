#include <algorithm>

#include <omp.h>
#include <sched.h>

#include <ringfuse/core/cpu/cores.hpp>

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
  return threads.empty() ? affinity_mask() : threads;
}

}  // namespace

Cores allowed_cores() { return cores_of(allowed_hardware_threads()); }

void unbind_thread() {
  std::vector<cpu_set_t> mask(8);
  const std::size_t bytes = mask.size() * sizeof(cpu_set_t);
  for (const int thread : allowed_hardware_threads()) CPU_SET_S(thread, bytes, mask.data());
  sched_setaffinity(0, bytes, mask.data());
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
