#include <algorithm>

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

/// Sends to the position `distance` ahead and receives from the one as far behind, so that no rank is a hot spot.
Task exchange_blocks(const RingGroup& group, std::span<const std::byte> sent, std::span<std::byte> received,
                     int distance, int tag) {
  if (distance == 0) {
    if (sent.data() != received.data()) std::ranges::copy(sent, received.begin());
    co_return;
  }
  const std::int64_t piece = 64 * group.chunk_bytes();
  const std::int64_t to_send = std::ssize(sent);
  const std::int64_t to_receive = std::ssize(received);
  for (std::int64_t done = 0; done < std::max(to_send, to_receive); done += piece) {
    auto receive = group.receive(received.data() + std::min(done, to_receive), std::min(piece, to_receive - done),
                                 group.position() - distance, tag);
    auto send = group.send(sent.data() + std::min(done, to_send), std::min(piece, to_send - done),
                           group.position() + distance, tag);
    co_await receive;
    co_await send;
  }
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

Task all_to_all(RingGroup& group, std::span<const std::span<std::byte>> sent,
                std::span<const std::span<std::byte>> received) {
  const RingGroup::SegmentTask run_segment = [&](Range range, Channel channel) {
    // A rank's own block comes last, so that the others can fetch theirs while it copies.
    const int distance = group.wrap(static_cast<int>(range.begin) + 1);
    return exchange_blocks(group, sent[group.wrap(group.position() + distance)],
                           received[group.wrap(group.position() - distance)], distance, channel.tag);
  };
  PipelineProgress pipeline;
  co_await group.run_segments(group.size(), 1, run_segment, pipeline);
}

}  // namespace ringfuse::comm::host
