#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

// Lists of hosts, in the forms of mpirun, Horovod and SLURM. A parser throws an InputError that says what it expected.

namespace ringfuse::launch::supervisor {

inline constexpr int most_ranks = 100'000;

struct Host {
  std::string name;
  int slots = 1;

  bool operator==(const Host&) const = default;
};

using Hosts = std::vector<Host>;

/// The names of two hosts, the lesser first.
using Link = std::pair<std::string, std::string>;

int total_slots(const Hosts& hosts);

/// As in "a:4,b:4". A host that is named twice gets the slots of both, as from mpirun.
Hosts parse_host_list(std::string_view text, int default_slots);

/// A host on each line, as "a slots=4", "a:4" or "a", with comments after #.
Hosts parse_hostfile(std::string_view text, int default_slots);

/// The same, but a line that is repeated counts once, as in Horovod.
Hosts parse_discovered_hosts(std::string_view text, int default_slots);

/// As in "gpu[01-03,07],login1".
std::vector<std::string> expand_node_list(std::string_view text);

/// The nodes of the surrounding SLURM job, with a slot for each task; none outside a job.
Hosts slurm_allocation();

/// As in "a:4,b:2".
std::string format_host_list(const Hosts& hosts);

std::string this_host();

/// "node7" and "node7.cluster" are the same.
bool is_same_host(std::string_view first, std::string_view second);

bool is_local(std::string_view name);

}  // namespace ringfuse::launch::supervisor
