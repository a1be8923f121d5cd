#pragma once

#include <memory>
#include <span>

#include <ringfuse/comm/algorithm.hpp>
#include <ringfuse/comm/carrier.hpp>
#include <ringfuse/comm/host/circle.hpp>
#include <ringfuse/comm/topology.hpp>

namespace ringfuse::comm::host {

/// For host memory. `members` are ranks of the transport, in rising order. Carriers may share a transport if any two
/// ranks run the works that they both take part in in one order.
std::unique_ptr<Carrier> make_carrier(Transport& transport, const Topology& topology, std::span<const int> members,
                                      Algorithm algorithm, const Tuning& tuning = {});

}  // namespace ringfuse::comm::host
