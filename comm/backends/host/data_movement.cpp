#include <algorithm>
#include <deque>
#include <type_traits>

#include <ringfuse/comm/backends/host/data_movement.hpp>

namespace ringfuse::comm::host {
namespace {

Task broadcast_segment(const RingGroup& group, std::byte* data, std::int64_t bytes, int root, int fan_out, int tag) {
  const int node = group.wrap(group.position() - root);
  if (node > 0) co_await group.receive(data, bytes, root + (node - 1) / fan_out, tag);
  std::vector<std::unique_ptr<Request>> sends;
  for (int child = node * fan_out + 1; child <= (node + 1) * fan_out && child < group.size(); ++child) {
    sends.push_back(group.send(data, bytes, root + child, tag));
  }
  for (std::unique_ptr<Request>& send : sends) co_await send;
}

/// Sends a block that is const, and receives one that is not. Several pieces in flight keep the link busy.
template <class Byte>
Task move_block(const RingGroup& group, std::span<Byte> block, int position, std::int64_t piece, int tag) {
  constexpr std::size_t most_in_flight = 8;
  std::deque<std::unique_ptr<Request>> in_flight;
  for (std::int64_t done = 0; done < std::ssize(block) || !in_flight.empty();) {
    if (done >= std::ssize(block) || in_flight.size() == most_in_flight) {
      co_await in_flight.front();
      in_flight.pop_front();
      continue;
    }
    const std::int64_t bytes = std::min(piece, std::ssize(block) - done);
    if constexpr (std::is_const_v<Byte>) {
      in_flight.push_back(group.send(block.data() + done, bytes, position, tag));
    } else {
      in_flight.push_back(group.receive(block.data() + done, bytes, position, tag));
    }
    done += bytes;
  }
}

/// Sends to the position `distance` ahead and receives from the one as far behind, so that no rank is a hot spot.
Task exchange_blocks(const RingGroup& group, Range node, std::span<const std::byte> sent, std::span<std::byte> received,
                     int distance, int tag) {
  if (distance == 0) {
    if (sent.data() != received.data()) std::ranges::copy(sent, received.begin());
    co_return;
  }
  const int from = group.wrap(group.position() - distance);
  const int to = group.wrap(group.position() + distance);
  // Within a node, MPI copies a large message only once. Between nodes, chunks that it sends eagerly are faster.
  const auto piece_for = [&](int position) {
    return group.chunk_bytes() * (position >= node.begin && position < node.end() ? 64 : 1);
  };
  std::vector<Task> directions;
  if (!received.empty()) directions.push_back(move_block(group, received, from, piece_for(from), tag));
  if (!sent.empty()) directions.push_back(move_block(group, sent, to, piece_for(to), tag));
  co_await directions;
}

}  // namespace

Task broadcast(RingGroup& group, std::byte* data, std::int64_t bytes, int root) {
  const int fan_out = bytes >= group.size() * group.chunk_bytes() ? 1 : 2;
  const RingGroup::SegmentTask run_segment = [&](Range range, Channel channel) {
    return broadcast_segment(group, data + range.begin, range.size, root, fan_out, channel.tag);
  };
  PipelineProgress pipeline;
  co_await group.run_segments(bytes, group.chunk_bytes(), run_segment, pipeline);
}

Task all_to_all(RingGroup& group, Range node, std::span<const std::span<std::byte>> sent,
                std::span<const std::span<std::byte>> received) {
  const RingGroup::SegmentTask run_segment = [&](Range range, Channel channel) {
    // A rank's own block comes last, so that the others can fetch theirs while it copies.
    const int distance = group.wrap(static_cast<int>(range.begin) + 1);
    return exchange_blocks(group, node, sent[group.wrap(group.position() + distance)],
                           received[group.wrap(group.position() - distance)], distance, channel.tag);
  };
  PipelineProgress pipeline;
  co_await group.run_segments(group.size(), 1, run_segment, pipeline);
}

}  // namespace ringfuse::comm::host
