#pragma once

#include <string>

#include <ringfuse/comm/groups/group_operation.hpp>
#include <ringfuse/comm/tree.hpp>

namespace ringfuse::comm {

/// Collective. Compares the members' calls, at the cost of one all-reduce of 16 bytes on the host. If they do not
/// match, it sets `error` to the same text on all members.
Task check_calls(Backend& host, const GroupOperation& operation, const RankNames& names, std::string& error);

}  // namespace ringfuse::comm
