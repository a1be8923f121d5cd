#include <algorithm>
#include <array>
#include <cstdlib>
#include <map>
#include <set>

#include <fmt/format.h>

#include <ringfuse/launch/launch_checks.hpp>

namespace ringfuse::launch {
namespace {

struct Launcher {
  const char* name;
  const char* mark;  ///< A variable that shows it was used.
  const char* size;
  const char* rank;
};

/// Those that may run inside an srun come before it, and the innermost one counts.
constexpr std::array launchers{
    Launcher{"Open MPI's mpirun", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK"},
    Launcher{"MVAPICH's launcher", "MV2_COMM_WORLD_SIZE", "MV2_COMM_WORLD_SIZE", "MV2_COMM_WORLD_RANK"},
    Launcher{"torchrun", "TORCHELASTIC_RUN_ID", "WORLD_SIZE", "RANK"},
    Launcher{"MPICH's or Intel's mpiexec", "MPI_LOCALNRANKS", "PMI_SIZE", "PMI_RANK"},
    Launcher{"srun", "SLURM_STEP_NUM_TASKS", "SLURM_STEP_NUM_TASKS", "SLURM_PROCID"},
    Launcher{"a PMI launcher", "PMI_SIZE", "PMI_SIZE", "PMI_RANK"}};

const Launcher* launcher_in(const comm::mpi::Environment& environment) {
  const auto* found =
      std::ranges::find_if(launchers, [&](const Launcher& each) { return environment.contains(each.mark); });
  return found != launchers.end() ? found : nullptr;
}

bool is_srun(const Launcher* launcher) { return launcher != nullptr && launcher->name == std::string_view("srun"); }

long number_in(const comm::mpi::Environment& environment, const char* name) {
  const auto found = environment.find(name);
  return found != environment.end() ? std::strtol(found->second.c_str(), nullptr, 10) : 0;
}

}  // namespace

std::optional<ForeignLaunch> find_foreign_launch(const comm::mpi::Environment& environment, const std::string& mpi) {
  const Launcher* launcher = launcher_in(environment);
  if (launcher == nullptr || number_in(environment, launcher->size) <= 1) return std::nullopt;
  if (is_srun(launcher) && environment.contains("SLURM_PTY_PORT")) return std::nullopt;  // Typed into `srun --pty`.
  return ForeignLaunch{
      number_in(environment, launcher->rank) == 0,
      fmt::format("{} started {} processes, but {}, which this ringfuse was built with, makes each rank 0 of 1: they "
                  "would all do the same work. Use {}that MPI's own mpirun. If they are meant to be separate jobs, "
                  "pass --alone",
                  launcher->name, number_in(environment, launcher->size), mpi,
                  is_srun(launcher) ? "srun --mpi=pmix or --mpi=pmi2 (see srun --mpi=list), or " : "")};
}

std::string advice_on_plain_srun(const comm::mpi::Environment& environment, const std::string& mpi) {
  if (!is_srun(launcher_in(environment)) || !mpi.starts_with("Open MPI") || environment.contains("PMIX_RANK") ||
      number_in(environment, "SLURM_PROCID") != 0)
    return {};
  // Only Open MPI 4 and older can have been built for PMI-2.
  if (environment.contains("PMI_FD") && mpi < "Open MPI v5") return {};
  return "srun started this without PMIx, which Open MPI mostly needs. If it now fails to start, use srun --mpi=pmix, "
         "or mpirun";
}

std::string caution_about_cores(const std::string& host, std::span<const cpu::Cores> ranks, int machine_cores,
                                bool under_slurm) {
  std::set<int> used;
  std::map<int, int> bound_to;
  int most_on_one = 0;
  int bound = 0;
  for (const cpu::Cores& cores : ranks) {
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
