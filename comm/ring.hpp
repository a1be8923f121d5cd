#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include <ringfuse/comm/reducer.hpp>
#include <ringfuse/comm/transport.hpp>

namespace ringfuse::comm {

struct RingOptions {
  std::int64_t chunk_size = 32 * 1024;  ///< In elements: small enough to stay in cache from packing to sending.
  int laps_in_flight = 8;
};

/// A pipelined ring over point-to-point messages, for two or more ranks. `order` lists the ranks around the ring.
/// `stream` is the CPU's: the transport reads what the kernels write as soon as they are launched.
std::unique_ptr<Reducer> make_ring_reducer(std::unique_ptr<Transport> transport, std::span<const int> order,
                                           Stream& stream, RingOptions options = {});

}  // namespace ringfuse::comm
