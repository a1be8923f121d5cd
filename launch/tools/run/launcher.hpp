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

  /// Starts as many copies of `program` on each host as it has slots, with these variables added. `input` is as for a
  /// Child.
  Child start(const Hosts& placement, const Words& program, const Variables& variables, int input) const;

  /// Makes a launcher end at once, and in silence, after its ranks have failed. Returns false if it needs no telling.
  bool dismiss(const Child& launcher) const;

  /// How many of the hosts get the TERM of a preemption, which may spare this process. Without SLURM, a TERM on other
  /// hosts alone is never that.
  std::size_t hosts_signalled_by_scheduler(const Hosts& placement) const;

  /// Starts a program there that does nothing.
  Child start_probe(const std::string& host) const;

  /// Those of the hosts that SLURM has taken out of the job.
  std::set<std::string> removed_by_slurm(const Hosts& hosts) const;

 private:
  enum class Kind : std::uint8_t { srun, open_mpi, mpich };

  void prepare_srun();
  void prepare_open_mpi();
  bool lacks_options(std::initializer_list<std::string_view> names) const;
  Words command_for(const Hosts& placement) const;

  const Request& request_;
  Kind kind_;
  Words words_;
  Variables variables_;
};

}  // namespace ringfuse::launch::supervisor
