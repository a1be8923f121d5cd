#include <algorithm>
#include <array>
#include <utility>

#include <ringfuse/comm/backends/host/ring.hpp>
#include <ringfuse/comm/backends/host/ring_schedule.hpp>

namespace ringfuse::comm::host {
namespace {

/// Where a lap's chunks lie: in even parts of it, or at its place in each block.
struct Chunks {
  Range lap;
  int positions;
  std::span<const Range> blocks{};

  Range operator[](int chunk) const {
    if (blocks.empty()) return even_part(lap, positions, chunk);
    const std::int64_t skipped = std::min(lap.begin, blocks[chunk].size);
    return {blocks[chunk].begin + skipped, std::min(lap.size, blocks[chunk].size - skipped)};
  }
};

std::int64_t largest(std::span<const Range> blocks) { return std::ranges::max(blocks, {}, &Range::size).size; }

Task reduce_lap(const RingGroup& group, const Reduction& reduction, Chunks chunks, int hops, Lane lane) {
  const int position = group.position();
  const std::byte* sending = reduction.packed(chunks[ring_hop(position, group.size(), 0).sent_chunk], lane.outgoing);
  int carried = 0;
  for (int index = 0; index < hops; ++index) {
    const Hop hop = ring_hop(position, group.size(), index);
    const Range received = chunks[hop.received_chunk];
    std::byte* arrival = hop.folds ? lane.incoming : reduction.landing_place(received, lane.incoming);
    auto receive = group.receive(arrival, reduction.bytes_of(received.size), position - 1, lane.tag);
    auto send = group.send(sending, reduction.bytes_of(chunks[hop.sent_chunk].size), position + 1, lane.tag);
    co_await receive;
    co_await send;
    if (hop.folds) {
      carried += group.weight(position - 1 - index);
      const std::array partials{Partial{arrival, carried}, Partial{nullptr, group.weight(position)}};
      reduction.fold(partials, received, arrival);
    } else {
      reduction.unpack(arrival, received);
    }
    sending = arrival;
    std::swap(lane.outgoing, lane.incoming);
  }
}

Task gather_lap(const RingGroup& group, std::byte* whole, Chunks chunks, int tag) {
  for (int index = group.size() - 1; index < hops_in_a_lap(group.size()); ++index) {
    const Hop hop = ring_hop(group.position(), group.size(), index);
    const Range received = chunks[hop.received_chunk];
    const Range sent = chunks[hop.sent_chunk];
    auto receive = group.receive(whole + received.begin, received.size, group.position() - 1, tag);
    auto send = group.send(whole + sent.begin, sent.size, group.position() + 1, tag);
    co_await receive;
    co_await send;
  }
}

}  // namespace

Task ring_all_reduce(RingGroup& group, const Reduction& reduction, Flow& flow) {
  const RingGroup::Lap lap = [&](Range range, Lane lane) {
    return reduce_lap(group, reduction, {range, group.size()}, hops_in_a_lap(group.size()), lane);
  };
  co_await group.run_laps(reduction.count(), group.size() * reduction.elements_in(group.chunk_bytes()), lap, flow);
}

Task ring_reduce_scatter(RingGroup& group, const Reduction& reduction, std::span<const Range> blocks) {
  const RingGroup::Lap lap = [&](Range range, Lane lane) {
    return reduce_lap(group, reduction, {range, group.size(), blocks}, group.size() - 1, lane);
  };
  Flow flow;
  co_await group.run_laps(largest(blocks), reduction.elements_in(group.chunk_bytes()), lap, flow);
}

Task ring_all_gather(RingGroup& group, std::byte* whole, std::span<const Range> blocks) {
  const RingGroup::Lap lap = [&](Range range, Lane lane) {
    return gather_lap(group, whole, {range, group.size(), blocks}, lane.tag);
  };
  Flow flow;
  co_await group.run_laps(largest(blocks), group.chunk_bytes(), lap, flow);
}

}  // namespace ringfuse::comm::host
