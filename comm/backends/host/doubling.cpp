#include <algorithm>
#include <array>
#include <bit>

#include <ringfuse/comm/backends/host/doubling.hpp>

namespace ringfuse::comm::host {
namespace {

/// Recursive doubling needs a power of two of participants. So each of the first `pairs` virtual ranks stands for two
/// positions: the second sends its values to the first, and gets the result back from it.
struct VirtualRanks {
  explicit VirtualRanks(int positions)
      : count(static_cast<int>(std::bit_floor(static_cast<unsigned>(positions)))), pairs(positions - count) {}

  int of_position(int position) const { return position < 2 * pairs ? position / 2 : position - pairs; }
  int first_position(int virtual_rank) const { return virtual_rank + std::min(virtual_rank, pairs); }

  int count;
  int pairs;
};

Task doubling_segment(const RingGroup& group, const Reduction& reduction, Range range, Channel channel) {
  const VirtualRanks virtual_ranks(group.size());
  const int position = group.position();
  const int virtual_rank = virtual_ranks.of_position(position);
  const std::int64_t bytes = reduction.bytes_of(range.size);
  std::byte* held = channel.outgoing;
  reduction.pack(range, held);
  if (position != virtual_ranks.first_position(virtual_rank)) {
    co_await group.send(held, bytes, position - 1, channel.tag);
    co_await group.receive(held, bytes, position - 1, channel.tag);
    reduction.unpack(held, range);
    co_return;
  }
  if (virtual_rank < virtual_ranks.pairs) {
    co_await group.receive(channel.incoming, bytes, position + 1, channel.tag);
    const std::array pair{Partial{held, group.weight(position)}, Partial{channel.incoming, group.weight(position + 1)}};
    reduction.reduce(pair, range, held);
  }
  for (int distance = 1; distance < virtual_ranks.count; distance *= 2) {
    const int partner = virtual_ranks.first_position(virtual_rank ^ distance);
    auto receive = group.receive(channel.incoming, bytes, partner, channel.tag);
    auto send = group.send(held, bytes, partner, channel.tag);
    co_await receive;
    co_await send;
    // Both partners put the lower half first, and so get the same bits.
    const int lower = virtual_rank & ~(2 * distance - 1);
    const int middle = virtual_ranks.first_position(lower + distance);
    const bool is_lower = position < middle;
    const std::array halves{
        Partial{is_lower ? held : channel.incoming, group.weight(virtual_ranks.first_position(lower), middle)},
        Partial{is_lower ? channel.incoming : held,
                group.weight(middle, virtual_ranks.first_position(lower + 2 * distance))}};
    reduction.reduce(halves, range, held);
  }
  if (virtual_rank < virtual_ranks.pairs) co_await group.send(held, bytes, position + 1, channel.tag);
}

}  // namespace

Task doubling_all_reduce(RingGroup& group, const Reduction& reduction, PipelineProgress& pipeline) {
  const RingGroup::SegmentTask run_segment = [&](Range range, Channel channel) {
    return doubling_segment(group, reduction, range, channel);
  };
  co_await group.run_segments(reduction.count(), reduction.elements_in(group.chunk_bytes()), run_segment, pipeline);
}

}  // namespace ringfuse::comm::host
