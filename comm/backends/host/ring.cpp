#include <algorithm>
#include <array>
#include <utility>

#include <ringfuse/comm/backends/host/ring.hpp>
#include <ringfuse/comm/backends/host/ring_schedule.hpp>

namespace ringfuse::comm::host {
namespace {

/// Locates a segment's chunks: even parts of the segment or, given `blocks`, the segment's range within each block.
struct Chunks {
  Range segment;
  int positions;
  std::span<const Range> blocks{};

  Range operator[](int chunk) const {
    if (blocks.empty()) return even_part(segment, positions, chunk);
    const std::int64_t skipped = std::min(segment.begin, blocks[chunk].size);
    return {blocks[chunk].begin + skipped, std::min(segment.size, blocks[chunk].size - skipped)};
  }
};

std::int64_t largest(std::span<const Range> blocks) { return std::ranges::max(blocks, {}, &Range::size).size; }

Task reduce_segment(const RingGroup& group, const Reduction& reduction, Chunks chunks, int hops, Channel channel) {
  const int position = group.position();
  const std::byte* sending =
      reduction.send_buffer(chunks[ring_hop(position, group.size(), 0).sent_chunk], channel.outgoing);
  int carried = 0;
  for (int index = 0; index < hops; ++index) {
    const Hop hop = ring_hop(position, group.size(), index);
    const Range received = chunks[hop.received_chunk];
    std::byte* arrival = hop.reduces ? channel.incoming : reduction.receive_buffer(received, channel.incoming);
    auto receive = group.receive(arrival, reduction.bytes_of(received.size), position - 1, channel.tag);
    auto send = group.send(sending, reduction.bytes_of(chunks[hop.sent_chunk].size), position + 1, channel.tag);
    co_await receive;
    co_await send;
    if (hop.reduces) {
      carried += group.weight(position - 1 - index);
      const std::array partials{Partial{arrival, carried}, Partial{nullptr, group.weight(position)}};
      reduction.reduce(partials, received, arrival);
    } else {
      reduction.unpack(arrival, received);
    }
    sending = arrival;
    std::swap(channel.outgoing, channel.incoming);
  }
}

Task gather_segment(const RingGroup& group, std::byte* whole, Chunks chunks, int tag) {
  for (int index = group.size() - 1; index < ring_hop_count(group.size()); ++index) {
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

Task ring_all_reduce(RingGroup& group, const Reduction& reduction, PipelineProgress& pipeline) {
  const RingGroup::SegmentTask run_segment = [&](Range range, Channel channel) {
    return reduce_segment(group, reduction, {range, group.size()}, ring_hop_count(group.size()), channel);
  };
  co_await group.run_segments(reduction.count(), group.size() * reduction.elements_in(group.chunk_bytes()), run_segment,
                              pipeline);
}

Task ring_reduce_scatter(RingGroup& group, const Reduction& reduction, std::span<const Range> blocks) {
  const RingGroup::SegmentTask run_segment = [&](Range range, Channel channel) {
    return reduce_segment(group, reduction, {range, group.size(), blocks}, group.size() - 1, channel);
  };
  PipelineProgress pipeline;
  co_await group.run_segments(largest(blocks), reduction.elements_in(group.chunk_bytes()), run_segment, pipeline);
}

Task ring_all_gather(RingGroup& group, std::byte* whole, std::span<const Range> blocks) {
  const RingGroup::SegmentTask run_segment = [&](Range range, Channel channel) {
    return gather_segment(group, whole, {range, group.size(), blocks}, channel.tag);
  };
  PipelineProgress pipeline;
  co_await group.run_segments(largest(blocks), group.chunk_bytes(), run_segment, pipeline);
}

}  // namespace ringfuse::comm::host
