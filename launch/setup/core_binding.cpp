#include <algorithm>
#include <map>
#include <set>

#include <fmt/format.h>

#include <ringfuse/launch/setup/core_binding.hpp>

namespace ringfuse::launch {

std::string warning_about_cores(const std::string& host, std::span<const Cores> ranks, int machine_cores,
                                bool under_slurm) {
  std::set<int> used;
  std::map<int, int> bound_to;
  int most_on_one = 0;
  int bound = 0;
  for (const Cores& cores : ranks) {
    used.insert(cores.begin(), cores.end());
    if (cores.size() != 1) continue;
    ++bound;
    most_on_one = std::max(most_on_one, ++bound_to[cores.front()]);
  }
  const int count = static_cast<int>(ranks.size());
  const std::string remedy = fmt::format("{}pass --bind-to none or --map-by slot:PE=N to mpirun",
                                         under_slurm ? "Give sbatch and srun --cpus-per-task, or " : "To free them, ");
  if (count > machine_cores) {
    return fmt::format(
        "{} ranks share the {} core{} of {}, and will wait for each other. Start at most a rank for each core", count,
        machine_cores, machine_cores == 1 ? "" : "s", host);
  }
  if (count > std::ssize(used) || most_on_one > 1) {
    return fmt::format("{} ranks share {} of the {} cores of {}, and will wait for each other. {}",
                       most_on_one > 1 ? most_on_one : count, most_on_one > 1 ? 1 : used.size(), machine_cores, host,
                       remedy);
  }
  if (bound == 0 || machine_cores < 2 * count) return {};
  return fmt::format("{} bound to a single one of the {} cores of {}, so computing, reading and sending take turns. {}",
                     bound == 1 ? "a rank is" : fmt::format("{} ranks are each", bound), machine_cores, host, remedy);
}

}  // namespace ringfuse::launch
