#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include <sys/types.h>

// The processes below this one, as /proc shows them.

namespace ringfuse::launch::supervisor {

using Processes = std::vector<pid_t>;

/// Makes this process the parent of any descendant whose own parent ends, so that none gets out of sight.
void adopt_orphans();

/// Both leave out processes that have ended.
Processes children_of(pid_t parent);
Processes descendants_of(pid_t parent);

/// By a signal. A debugger's stop does not count.
bool is_stopped(pid_t process);

bool is_shell(pid_t process);

/// Whether one of them has the socket with that inode open.
bool has_socket(const Processes& processes, std::uint32_t inode);

/// Whether the process has a handler for the signal. For a shell, that is a trap for it.
bool handles(pid_t process, int signal);

/// Kills this process's descendants, but for the children in `spared` and theirs. Returns whether none was left.
bool kill_descendants(const Processes& spared = {});

/// As in "SIGKILL".
std::string signal_name(int signal);

}  // namespace ringfuse::launch::supervisor
