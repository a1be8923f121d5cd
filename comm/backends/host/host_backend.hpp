#pragma once

#include <memory>
#include <span>

#include <ringfuse/comm/algorithm.hpp>
#include <ringfuse/comm/backends/backend.hpp>
#include <ringfuse/comm/backends/host/ring_group.hpp>
#include <ringfuse/comm/topology.hpp>

namespace ringfuse::comm::host {

/// For host memory. `members` are ranks of the transport, in rising order. Backends may share a transport if any two
/// ranks run the works that they both take part in in one order.
std::unique_ptr<Backend> make_backend(Transport& transport, const Topology& topology, std::span<const int> members,
                                      Algorithm algorithm, const Tuning& tuning = {});

}  // namespace ringfuse::comm::host
