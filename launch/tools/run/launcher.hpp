#pragma once

#include <set>
#include <string>

#include <ringfuse/launch/tools/run/flags.hpp>

namespace ringfuse::launch::supervisor {

using Variables = std::map<std::string, std::optional<std::string>>;

/// Knows the options of srun, Open MPI's mpirun and MPICH's.
class Launcher {
 public:
  /// Throws InputError if the launcher is missing, or cannot serve this job. The request outlives it.
  explicit Launcher(const Request& request);

  /// Starts as many copies of `program` on each host as it has slots, with these variables added.
  Child start(const Hosts& placement, const Words& program, const Variables& variables) const;

  /// Makes a launcher end at once, and in silence, after its ranks have failed. Returns false if it needs no telling.
  bool dismiss(const Child& launcher) const;

  /// How many of the hosts get the TERM of a preemption.
  std::size_t hosts_signalled_by_scheduler(const Hosts& placement) const;

  /// Those of the hosts on which no program can be started within the time. It leaves processes to be killed.
  std::set<std::string> probe(const std::set<std::string>& hosts, double seconds) const;

  /// Those of the hosts that SLURM has taken out of the job.
  std::set<std::string> removed_by_slurm(const Hosts& hosts) const;

 private:
  enum class Kind : std::uint8_t { srun, open_mpi, mpich };

  void prepare_srun();
  void prepare_open_mpi();
  bool lacks_option(std::string_view part) const;
  Words command_for(const Hosts& placement) const;

  const Request& request_;
  Kind kind_;
  Words words_;
  Variables variables_;
};

}  // namespace ringfuse::launch::supervisor
