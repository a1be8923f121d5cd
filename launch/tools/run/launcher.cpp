#include <algorithm>
#include <cstdlib>
#include <filesystem>

#include <fcntl.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <ringfuse/comm/backends/mpi/launcher.hpp>
#include <ringfuse/comm/backends/mpi/session.hpp>
#include <ringfuse/core/error.hpp>
#include <ringfuse/core/io/text.hpp>
#include <ringfuse/launch/tools/run/launcher.hpp>

namespace ringfuse::launch::supervisor {
namespace {

void append(Words& words, const Words& more) { words.insert(words.end(), more.begin(), more.end()); }

bool uses_open_mpi() { return comm::mpi::library_version().starts_with("Open MPI"); }

/// Whether a variable means the same on another host, and mpirun does not pass it on by itself.
bool should_forward(const std::string& name) {
  const auto starts_name = [&](std::string_view start) { return name.starts_with(start); };
  return !io::is_among(name, {"", "_", "DISPLAY", "HOST", "HOSTNAME", "OLDPWD", "PWD", "SHLVL", "TMPDIR"}) &&
         !name.ends_with('*') &&
         std::ranges::none_of(
             std::initializer_list<std::string_view>{"BASH_FUNC_", "DBUS_", "KRB5", "OMPI_", "PMI", "PRTE_", "SLURM",
                                                     "SSH_", "XDG_RUNTIME", "XDG_SESSION"},
             starts_name);
}

}  // namespace

Launcher::Launcher(const Request& request) : request_(request), words_(request.launcher) {
  const bool is_srun = std::filesystem::path(words_[0]).filename() == "srun";
  kind_ = is_srun ? Kind::srun : uses_open_mpi() ? Kind::open_mpi : Kind::mpich;
  find_program(words_[0]);
  // An agent reads its rank from these, and a shell that srun has started has them.
  variables_ = {{"OMPI_COMM_WORLD_RANK", std::nullopt}, {"PMIX_RANK", std::nullopt}, {"PMI_RANK", std::nullopt}};
  if (!request.slurm_job.empty()) {
    variables_["SLURM_OVERLAP"] = "1";  // A step that had a task on a lost node keeps its cores and GPUs for minutes.
    variables_["SLURM_EXPORT_ENV"] = "ALL";  // After sbatch --export=NONE, the ranks would get no variable.
  }
  if (is_srun) {
    prepare_srun();
    return;
  }
  if (!environment_value("SLURM_GPUS_PER_TASK").empty() && environment_value("SLURM_JOB_NUM_NODES", "1") != "1") {
    throw InputError(
        "with --gpus-per-task, all of mpirun's ranks on a node would share one task's GPUs. Use --gpus-per-node");
  }
  if (kind_ == Kind::open_mpi) prepare_open_mpi();
}

bool Launcher::lacks_options(std::initializer_list<std::string_view> names) const {
  return std::ranges::none_of(request_.launcher, [&](std::string_view word) {
    // As in "--bind-to", "-bind-to", "--mpi=pmix" and "-c4".
    const std::size_t dashes = std::min(word.find_first_not_of('-'), word.size());
    return dashes > 0 && io::is_among(word.substr(dashes, word.find_first_of("=0123456789") - dashes), names);
  });
}

void Launcher::prepare_srun() {
  if (request_.slurm_job.empty())
    throw InputError("srun needs an allocation to restart in. Start ringfuse run from sbatch or salloc");
  if (lacks_options({"mpi"})) {
    const std::string mpi = environment_value("SLURM_MPI_TYPE", uses_open_mpi() ? "pmix" : "pmi2");
    if (capture_output({words_[0], "--mpi=list"}).text.find(mpi) == std::string::npos) {
      throw InputError(fmt::format(
          "this SLURM has no --mpi={}. Set SLURM_MPI_TYPE to one of 'srun --mpi=list', or use mpirun as the launcher",
          mpi));
    }
    words_.push_back("--mpi=" + mpi);
  }
  append(words_, {"--kill-on-bad-exit=1", "--wait=0"});  // A site's --wait would end a rank that is still saving.
  // srun 22.05 does not inherit it, and would bind each rank to one core.
  if (lacks_options({"cpus-per-task", "c"}) && !environment_value("SLURM_CPUS_PER_TASK").empty())
    words_.push_back("--cpus-per-task=" + environment_value("SLURM_CPUS_PER_TASK"));
}

void Launcher::prepare_open_mpi() {
  // Open MPI would bind each rank to one core. Unbound, ringfuse divides a host's cores among its ranks.
  const bool has_cores_per_rank = std::ranges::any_of(request_.launcher, [](const std::string& word) {
    return io::lower_case(word).find(":pe=") != std::string::npos;
  });
  if (lacks_options({"bind-to", "rankfile", "rf"}) && !has_cores_per_rank) append(words_, {"--bind-to", "none"});
  if (lacks_options({"map-by", "rankfile", "rf", "oversubscribe", "nooversubscribe", "npernode", "N"}))
    append(words_, {"--map-by", "slot:OVERSUBSCRIBE"});
  // The agents give the ranks their time. mpirun would add two seconds to each restart.
  variables_["OMPI_MCA_odls_base_sigkill_timeout"] = "0";
  // SLURM's TERM would make mpirun's daemons kill the ranks before they have saved. This needs coreutils 8.31.
  const Words shield{"env", "--block-signal=TERM"};
  if (request_.slurm_job.empty() || capture_output({shield[0], shield[1], "true"}).status != 0) return;
  for (const auto& [name, daemon] :
       {std::pair("OMPI_MCA_orte_launch_agent", "orted"), {"PRTE_MCA_prte_launch_agent", "prted"}})
    variables_[name] = fmt::format("{} {}", fmt::join(shield, " "), environment_value(name, daemon));
}

Words Launcher::command_for(const Hosts& placement) const {
  Words words = words_;
  const std::string ranks = std::to_string(total_slots(placement));
  if (kind_ != Kind::srun) {
    append(words, {"-n", ranks});
    if (!request_.is_on_this_host)
      append(words, {kind_ == Kind::open_mpi ? "-H" : "-hosts", format_host_list(placement)});
    return words;
  }
  words.push_back("--ntasks=" + ranks);
  const Hosts allocation = slurm_allocation();
  if (placement == allocation) return words;
  // By itself srun spreads the tasks evenly, over the nodes in SLURM's order.
  const auto place_of = [&](const Host& host) { return std::ranges::find(allocation, host.name, &Host::name); };
  const bool is_usual = std::ranges::is_sorted(placement, {}, place_of) &&
                        std::ranges::count(placement, placement[0].slots, &Host::slots) == std::ssize(placement);
  Words names;
  for (const Host& host : placement) names.insert(names.end(), is_usual ? 1 : host.slots, host.name);
  append(words, {fmt::format("--nodes={}", placement.size()), fmt::format("--nodelist={}", fmt::join(names, ",")),
                 is_usual ? fmt::format("--ntasks-per-node={}", placement[0].slots) : "--distribution=arbitrary"});
  return words;
}

Child Launcher::start(const Hosts& placement, const Words& program, const Variables& variables, int input) const {
  Words words = command_for(placement);
  // If this process is killed, the agents end, and the launcher with them. On a signal it would kill them first.
  Child::Options options{.variables = variables, .signal_if_orphaned = 0, .is_shielded = true, .input = input};
  options.variables.insert(variables_.begin(), variables_.end());
  if (std::ranges::count(words, "--distribution=arbitrary") > 0)
    options.variables["SLURM_NTASKS_PER_NODE"] = std::nullopt;
  // Through ssh, Open MPI passes on only the variables that are named. The other launchers pass on all.
  if (kind_ == Kind::open_mpi && request_.slurm_job.empty() && !request_.is_on_this_host) {
    std::set<std::string> names;
    for (const auto& [name, value] : comm::mpi::launch_environment()) names.insert(name);
    for (const auto& [name, value] : variables) names.insert(name);
    for (const std::string& name : names) {
      if (should_forward(name) && (!variables.contains(name) || variables.at(name))) append(words, {"-x", name});
    }
  }
  append(words, program);
  return {words, options};
}

bool Launcher::dismiss(const Child& launcher) const {
  if (kind_ != Kind::srun) launcher.send(SIGHUP);
  return kind_ != Kind::srun;
}

std::size_t Launcher::hosts_signalled_by_scheduler(const Hosts& placement) const {
  if (request_.slurm_job.empty() && std::ranges::none_of(placement, is_local, &Host::name)) return SIZE_MAX;
  // SLURM signals steps, and mpirun starts the ranks of its own node without one.
  const bool spares_this_host = kind_ != Kind::srun && !request_.slurm_job.empty();
  return placement.size() - (spares_this_host ? std::ranges::count_if(placement, is_local, &Host::name) : 0);
}

Child Launcher::start_probe(const std::string& host) const {
  const io::File nowhere("/dev/null", O_WRONLY);
  Words words = command_for({{host, 1}});
  words.emplace_back("true");
  return {words, {.output = &nowhere, .variables = variables_, .signal_if_orphaned = SIGHUP, .is_shielded = true}};
}

std::set<std::string> Launcher::removed_by_slurm(const Hosts& hosts) const {
  std::set<std::string> removed;
  if (request_.slurm_job.empty()) return removed;
  try {
    // A controller that is busy must not hold the restart up. The probes find the same hosts, only later.
    const ProgramOutput listed =
        capture_output({"timeout", "3", "squeue", "--noheader", "--jobs=" + request_.slurm_job, "--format=%A %N"});
    for (const std::string& line : io::split(listed.status == 0 ? listed.text : "", '\n')) {
      // The last task of an array has the id of the whole array, so the other tasks are listed too.
      if (!line.starts_with(request_.slurm_job + ' ')) continue;
      const Words left = expand_node_list(line.substr(line.find(' ') + 1));
      const Hosts allocation = slurm_allocation();
      for (const Host& host : hosts) {
        const auto is_it = [&](const std::string& name) { return is_same_host(name, host.name); };
        // A host that -H names by another address, such as node1-ib, is in neither list.
        const bool was_in_job = std::ranges::any_of(allocation, is_it, &Host::name);
        if (was_in_job && std::ranges::none_of(left, is_it) && !is_local(host.name)) removed.insert(host.name);
      }
    }
  } catch (const InputError&) {
    removed.clear();
  }
  return removed;
}

}  // namespace ringfuse::launch::supervisor
