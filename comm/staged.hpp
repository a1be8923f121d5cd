#pragma once

#include <memory>
#include <span>

#include <ringfuse/comm/reducer.hpp>
#include <ringfuse/comm/transport.hpp>

namespace ringfuse::comm {

/// For a GPU without NCCL: copies each reduction to pinned memory, runs the CPU's ring there, and copies it back. The
/// copies overlap the ring. Only the reductions of `step` may be started, in that order, over and over.
std::unique_ptr<Reducer> make_staged_reducer(std::unique_ptr<Transport> transport, std::span<const int> order,
                                             Device& device, Stream& stream, std::span<const Reduction> step);

}  // namespace ringfuse::comm
