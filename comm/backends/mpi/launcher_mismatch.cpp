#include <algorithm>
#include <array>
#include <cstdlib>

#include <fmt/format.h>

#include <ringfuse/comm/backends/mpi/launcher_mismatch.hpp>

namespace ringfuse::comm::mpi {
namespace {

struct Launcher {
  const char* name;
  const char* marker;  ///< An environment variable that shows that this launcher was used.
  const char* size;
  const char* rank;
};

/// The innermost launcher counts, so those that can run inside srun are listed before it.
constexpr std::array launchers{
    Launcher{"Open MPI's mpirun", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK"},
    Launcher{"MVAPICH's launcher", "MV2_COMM_WORLD_SIZE", "MV2_COMM_WORLD_SIZE", "MV2_COMM_WORLD_RANK"},
    Launcher{"torchrun", "TORCHELASTIC_RUN_ID", "WORLD_SIZE", "RANK"},
    Launcher{"horovodrun --gloo", "HOROVOD_GLOO_RENDEZVOUS_PORT", "HOROVOD_SIZE", "HOROVOD_RANK"},
    Launcher{"MPICH's or Intel's mpiexec", "MPI_LOCALNRANKS", "PMI_SIZE", "PMI_RANK"},
    Launcher{"srun", "SLURM_STEP_NUM_TASKS", "SLURM_STEP_NUM_TASKS", "SLURM_PROCID"},
    Launcher{"a PMI launcher", "PMI_SIZE", "PMI_SIZE", "PMI_RANK"}};

const Launcher* detect_launcher(const Environment& environment) {
  const auto* found =
      std::ranges::find_if(launchers, [&](const Launcher& each) { return environment.contains(each.marker); });
  return found != launchers.end() ? found : nullptr;
}

bool is_srun(const Launcher* launcher) { return launcher != nullptr && launcher->name == std::string_view("srun"); }

long number_in(const Environment& environment, const char* name) {
  const auto found = environment.find(name);
  return found != environment.end() ? std::strtol(found->second.c_str(), nullptr, 10) : 0;
}

}  // namespace

std::optional<LauncherMismatch> find_launcher_mismatch(const Environment& environment, const std::string& mpi,
                                                       std::string_view standalone_advice) {
  const Launcher* launcher = detect_launcher(environment);
  if (launcher == nullptr || number_in(environment, launcher->size) <= 1) return std::nullopt;
  if (is_srun(launcher) && environment.contains("SLURM_PTY_PORT")) return std::nullopt;  // An interactive `srun --pty`.
  return LauncherMismatch{
      number_in(environment, launcher->rank) == 0,
      fmt::format("{} started {} processes, but {}, which this ringfuse was built with, makes each rank 0 of 1: they "
                  "would all do the same work. Use {}that MPI's own mpirun. If they are meant to be separate jobs, "
                  "{}",
                  launcher->name, number_in(environment, launcher->size), mpi,
                  is_srun(launcher) ? "srun --mpi=pmix or --mpi=pmi2 (see srun --mpi=list), or " : "",
                  standalone_advice)};
}

std::string advice_on_plain_srun(const Environment& environment, const std::string& mpi) {
  if (!is_srun(detect_launcher(environment)) || !mpi.starts_with("Open MPI") || environment.contains("PMIX_RANK") ||
      number_in(environment, "SLURM_PROCID") != 0)
    return {};
  // Only Open MPI 4 and older can have been built for PMI-2.
  if (environment.contains("PMI_FD") && mpi < "Open MPI v5") return {};
  return "srun started this without PMIx, which Open MPI mostly needs. If it now fails to start, use srun --mpi=pmix, "
         "or mpirun";
}

}  // namespace ringfuse::comm::mpi
