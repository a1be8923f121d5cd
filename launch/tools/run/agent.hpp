#pragma once

#include <string_view>

#include <ringfuse/launch/tools/run/process.hpp>

// The launcher starts an agent for each rank, and the agent starts the command. Launchers do not say reliably which
// rank failed first, notice a lost host only after many minutes, and cannot forward TERM. The agent does all three.
//
// An agent sends:
//   hello TOKEN RANK HOST   first
//   address ADDRESS         for each address of its host
//   alive                   as a heartbeat
//   stopped                 in its place, while a signal has stopped one of the command's processes
//   unanswered MS ADDRESS   before a heartbeat, for a connection of the command that has had no answer for so long
//   unconnected MS ADDRESS  the same for one that has never had any
//   terminated              when it gets a TERM itself, as from SLURM or from a host that shuts down
//   missing MESSAGE         if the command cannot be started
//   killing                 as the answer to kill
//   exit STATUS             once the command and its descendants have ended
//   and the lines that the command writes to the job record; see comm/watchdog/job_record.hpp
// `run` sends:
//   start                   as the answer to hello
//   usr1, usr2, term        to pass that signal on
//   pause, resume           for Ctrl-Z and fg
//   kill
// An agent whose connection closes kills the command, so no rank outlives `run` or the link to it.

namespace ringfuse::launch::supervisor {

inline constexpr std::string_view agent_flag = "--agent";

/// Stands before each word of the command, to keep the launcher from reading it.
inline constexpr char agent_word_prefix = '+';

/// It is not among the arguments, which other users of a host can read.
inline constexpr const char* token_variable = "RINGFUSE_AGENT_TOKEN";

/// The arguments are those after `agent_flag`: the Listener's addresses, the heartbeat timeout, and the command.
int run_agent(const Words& arguments);

}  // namespace ringfuse::launch::supervisor
