#include <algorithm>
#include <array>
#include <utility>

#include <ringfuse/comm/host/ring.hpp>
#include <ringfuse/comm/host/ring_schedule.hpp>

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

Task reduce_lap(const Circle& circle, const Reduction& reduction, Chunks chunks, int hops, Lane lane) {
  const int position = circle.position();
  const std::byte* sending = reduction.packed(chunks[ring_hop(position, circle.size(), 0).sent_chunk], lane.outgoing);
  int carried = 0;
  for (int index = 0; index < hops; ++index) {
    const Hop hop = ring_hop(position, circle.size(), index);
    const Range received = chunks[hop.received_chunk];
    std::byte* arrival = hop.folds ? lane.incoming : reduction.landing_place(received, lane.incoming);
    auto receive = circle.receive(arrival, reduction.bytes_of(received.size), position - 1, lane.tag);
    auto send = circle.send(sending, reduction.bytes_of(chunks[hop.sent_chunk].size), position + 1, lane.tag);
    co_await receive;
    co_await send;
    if (hop.folds) {
      carried += circle.weight(position - 1 - index);
      const std::array partials{Partial{arrival, carried}, Partial{nullptr, circle.weight(position)}};
      reduction.fold(partials, received, arrival);
    } else {
      reduction.unpack(arrival, received);
    }
    sending = arrival;
    std::swap(lane.outgoing, lane.incoming);
  }
}

Task gather_lap(const Circle& circle, std::byte* whole, Chunks chunks, int tag) {
  for (int index = circle.size() - 1; index < hops_in_a_lap(circle.size()); ++index) {
    const Hop hop = ring_hop(circle.position(), circle.size(), index);
    const Range received = chunks[hop.received_chunk];
    const Range sent = chunks[hop.sent_chunk];
    auto receive = circle.receive(whole + received.begin, received.size, circle.position() - 1, tag);
    auto send = circle.send(whole + sent.begin, sent.size, circle.position() + 1, tag);
    co_await receive;
    co_await send;
  }
}

}  // namespace

Task ring_all_reduce(Circle& circle, const Reduction& reduction, Flow& flow) {
  const Circle::Lap lap = [&](Range range, Lane lane) {
    return reduce_lap(circle, reduction, {range, circle.size()}, hops_in_a_lap(circle.size()), lane);
  };
  co_await circle.run_laps(reduction.count(), circle.size() * reduction.elements_in(circle.chunk_bytes()), lap, flow);
}

Task ring_reduce_scatter(Circle& circle, const Reduction& reduction, std::span<const Range> blocks) {
  const Circle::Lap lap = [&](Range range, Lane lane) {
    return reduce_lap(circle, reduction, {range, circle.size(), blocks}, circle.size() - 1, lane);
  };
  Flow flow;
  co_await circle.run_laps(largest(blocks), reduction.elements_in(circle.chunk_bytes()), lap, flow);
}

Task ring_all_gather(Circle& circle, std::byte* whole, std::span<const Range> blocks) {
  const Circle::Lap lap = [&](Range range, Lane lane) {
    return gather_lap(circle, whole, {range, circle.size(), blocks}, lane.tag);
  };
  Flow flow;
  co_await circle.run_laps(largest(blocks), circle.chunk_bytes(), lap, flow);
}

}  // namespace ringfuse::comm::host
