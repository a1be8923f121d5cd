#include <algorithm>
#include <cstdlib>
#include <functional>

#include <fmt/format.h>

#include <ringfuse/core/error.hpp>
#include <ringfuse/core/io/text.hpp>
#include <ringfuse/launch/config/parse_value.hpp>
#include <ringfuse/launch/tools/run/flags.hpp>

// The engine's own build has no Boost, and mpirun's -np is no flag that Boost reads. So this parses by itself.

namespace ringfuse::launch::supervisor {
namespace {

using Setter = std::function<void(const std::string&)>;

struct RunFlag {
  Words names;
  std::string placeholder;
  std::string help;
  Setter set;
};

/// What can be settled only when all flags are known.
struct Given {
  Request request;
  std::string host_list;
  std::string hostfile;
  std::optional<double> wait_for_hosts;
};

Setter whole_number(int& target, int lowest, int highest = most_ranks) {
  return [&target, lowest, highest](const std::string& text) {
    target = static_cast<int>(parse_integer(text, lowest, highest));
  };
}

Setter seconds(auto& target, double lowest = 0) {
  return [&target, lowest](const std::string& text) {
    target = parse_number(text, fmt::format("a number of seconds from {:g} to 1000000", lowest),
                          [&](double value) { return value >= lowest && value <= 1e6; });
  };
}

Setter text_into(std::string& target) {
  return [&target](const std::string& text) { target = parse_path(text); };
}

std::vector<RunFlag> run_flags(Given& given) {
  Request& request = given.request;
  const auto set_min_ranks = [&request](const std::string& text) {
    request.has_auto_min_ranks = text == "auto";
    request.min_ranks = request.has_auto_min_ranks ? 0 : static_cast<int>(parse_integer(text, 1, most_ranks));
  };
  return {
      {{"-np", "-n", "--np"},
       "N",
       "the number of ranks (default: all slots); further slots are spares",
       whole_number(request.ranks, 1)},
      {{"--min-np"},
       "M",
       "go on with as few as M ranks (default: N); auto is N/2 for train and hvd.elastic",
       set_min_ranks},
      {{"--max-np"},
       "M",
       "use up to M ranks (default: N; with a discovery script, all slots)",
       whole_number(request.max_ranks, 1)},
      {{"-H", "--hosts", "--host"},
       "LIST",
       "as in a:4,b:4 (default: the SLURM job's nodes, else this host)",
       text_into(given.host_list)},
      {{"--hostfile"}, "FILE", "the same from a file, with lines as in: a slots=4", text_into(given.hostfile)},
      {{"--host-discovery-script"},
       "COMMAND",
       "prints the hosts, as a:4 on each line; it is run every 2 s",
       [&request](const std::string& text) { request.discovery_script = text; }},
      {{"--slots-per-host"},
       "N",
       "the slots of a host that is listed without a number (default: 1)",
       whole_number(request.default_slots, 1)},
      {{"--launcher"},
       "COMMAND",
       "mpirun or srun, with any options (default: srun in a SLURM job, else mpirun)",
       [&request](const std::string& text) { request.launcher = split_words(text); }},
      {{"--max-restarts"},
       "N",
       "restart after at most N failures (default: 100)",
       whole_number(request.max_restarts, 0, 1'000'000'000)},
      {{"--max-failures"},
       "N",
       "and after at most N in a row, with no checkpoint between them (default: 3)",
       whole_number(request.max_failures, 0, 1'000'000'000)},
      {{"--heartbeat-timeout"},
       "S",
       "a host that is silent, or a rank that is stopped, for S seconds is lost (default: 15)",
       seconds(request.heartbeat_timeout, 1)},
      {{"--start-timeout"},
       "S",
       "the time for the launcher to start all ranks (default: 120)",
       seconds(request.start_timeout, 1)},
      {{"--grace-period"}, "S", "the time to save after TERM or Ctrl-C (default: 120)", seconds(request.grace_period)},
      {{"--wait-for-hosts"},
       "S",
       "wait so long while there are too few (default: 0; with a discovery script, 600)",
       seconds(given.wait_for_hosts)},
      {{"--host-cooldown"},
       "S",
       "use a host that was left out again after S seconds (default: only if it is needed)",
       seconds(request.host_cooldown, 1)},
      {{"--summary"}, "FILE", "write the failures and their cost there, as JSON", text_into(request.summary_path)},
      {{"--commit-dir"},
       "DIR",
       "where hvd.elastic keeps its commit (default: a new folder in the working folder)",
       text_into(request.commit_folder)},
      {{"--port"},
       "N",
       "the TCP port on which the ranks report (default: any free one)",
       whole_number(request.port, 1, 65535)}};
}

/// Returns false if the arguments ask for help.
bool read_flags(const Words& arguments, Given& given) {
  const std::vector<RunFlag> flags = run_flags(given);
  auto next = arguments.begin();
  while (next != arguments.end() && next->starts_with('-')) {
    const std::string& word = *next++;
    if (word == "--") break;
    if (word == "--help" || word == "-h") return false;
    const std::string name = word.substr(0, word.find('='));
    const auto flag =
        std::ranges::find_if(flags, [&](const RunFlag& each) { return std::ranges::count(each.names, name) > 0; });
    if (flag == flags.end()) {
      throw InputError(fmt::format(
          "unknown flag {}. The command's flags go after the command, and the launcher's into --launcher, as in "
          "--launcher 'mpirun --tag-output'; see ringfuse run --help",
          name));
    }
    const bool has_own_value = name.size() < word.size();
    if (!has_own_value && (next == arguments.end() || *next == "--"))
      throw InputError(fmt::format("{} needs a value. See ringfuse run --help", name));
    const std::string value = has_own_value ? word.substr(name.size() + 1) : *next++;
    try {
      if (value.empty()) throw InputError("expected a value");
      flag->set(value);
    } catch (const InputError& error) {
      throw InputError(fmt::format("{}: {}, but got '{}'", name, error.what(), value));
    }
  }
  given.request.command.assign(next, arguments.end());
  return true;
}

Hosts named_hosts(const Given& given) {
  const bool is_file = !given.hostfile.empty();
  const std::string text = is_file ? io::read_start(given.hostfile, 1U << 24U) : given.host_list;
  try {
    Hosts hosts = (is_file ? parse_hostfile : parse_host_list)(text, given.request.default_slots);
    if (hosts.empty()) throw InputError("no host has a slot. Name one, as in node1:4");
    return hosts;
  } catch (const InputError& error) {
    throw InputError(fmt::format("{}: {}", is_file ? given.hostfile : "-H", error.what()));
  }
}

void settle_hosts(Given& given) {
  Request& request = given.request;
  const bool discovers = !request.discovery_script.empty();
  const int sources = static_cast<int>(discovers) + static_cast<int>(!given.host_list.empty()) +
                      static_cast<int>(!given.hostfile.empty());
  if (sources > 1)
    throw InputError("-H, --hostfile and --host-discovery-script are mutually exclusive. Give one of them");
  request.wait_for_hosts = given.wait_for_hosts.value_or(discovers ? 600 : 0);
  const Hosts allocation = slurm_allocation();
  if (!allocation.empty()) request.slurm_job = std::getenv("SLURM_JOB_ID");
  if (request.launcher.empty()) request.launcher = {allocation.empty() ? "mpirun" : "srun"};
  if (discovers) return;
  request.hosts = sources > 0 ? named_hosts(given) : allocation;
  request.is_on_this_host = request.hosts.empty();
  if (request.is_on_this_host) request.hosts = {{this_host(), std::max(request.ranks, request.max_ranks)}};
}

void settle_rank_counts(Request& request) {
  const int slots = total_slots(request.hosts);
  if (request.ranks == 0 && (request.is_on_this_host || slots == 0))
    throw InputError("the number of ranks is missing. Give it, as in -np 4");
  if (request.ranks == 0) request.ranks = request.max_ranks > 0 ? std::min(slots, request.max_ranks) : slots;
  if (request.min_ranks == 0) request.min_ranks = request.ranks;
  if (request.max_ranks == 0) request.max_ranks = request.discovery_script.empty() ? request.ranks : most_ranks;
  if (request.min_ranks > request.ranks || request.max_ranks < request.ranks) {
    throw InputError(
        fmt::format("-np is {0}, so --min-np can be at most {0}, and --max-np must be at least {0}", request.ranks));
  }
  if (request.discovery_script.empty() && slots < request.ranks) {
    throw InputError(fmt::format(
        "-np is {}, but the hosts have slots for only {}. {}", request.ranks, slots,
        request.slurm_job.empty() ? "Give each host's slots, as in -H a:4,b:4" : "Ask SLURM for as many tasks"));
  }
}

}  // namespace

std::optional<Request> parse_request(const Words& arguments) {
  Given given;
  if (!read_flags(arguments, given)) return std::nullopt;
  if (given.request.command.empty())
    throw InputError("no command was given. Put it last, as in: ringfuse run -np 4 -- python train.py");
  settle_hosts(given);
  settle_rank_counts(given.request);
  return given.request;
}

std::string run_help() {
  std::string text =
      "Starts a command's ranks through mpirun or srun, and starts them again when a rank or a host is lost.\n"
      "The command must resume from its own checkpoint, as train and hvd.elastic do.\n\n"
      "Usage: ringfuse run -np N [--min-np M] [-H HOSTS] [OPTIONS] -- COMMAND...\n";
  Given unused;
  for (const RunFlag& flag : run_flags(unused))
    text += fmt::format("\n  {} {}\n      {}", flag.names[0], flag.placeholder, flag.help);
  return text +
         "\n\nUSR1, TERM and Ctrl-C reach the ranks, and end the restarts. The exit status is the command's, or 75 if "
         "too\n"
         "few hosts are left.";
}

}  // namespace ringfuse::launch::supervisor
