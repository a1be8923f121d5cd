#pragma once

#include <memory>
#include <span>

#include <ringfuse/comm/algorithm.hpp>
#include <ringfuse/comm/backends/backend.hpp>
#include <ringfuse/comm/backends/host/ring_group.hpp>
#include <ringfuse/comm/topology.hpp>

namespace ringfuse::comm::host {

/// The backend for host memory. `members` are ranks of the transport, in ascending order. Backends may share a
/// transport if any two ranks run their common collectives in the same order.
std::unique_ptr<Backend> make_backend(Transport& transport, const Topology& topology, std::span<const int> members,
                                      Algorithm algorithm, const Tuning& tuning = {});

}  // namespace ringfuse::comm::host
