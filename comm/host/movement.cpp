#include <algorithm>

#include <ringfuse/comm/host/movement.hpp>

namespace ringfuse::comm::host {
namespace {

Task broadcast_lap(const Circle& circle, std::byte* data, std::int64_t bytes, int root, int fan_out, int tag) {
  const int node = circle.wrap(circle.position() - root);
  if (node > 0) co_await circle.receive(data, bytes, root + (node - 1) / fan_out, tag);
  std::vector<std::unique_ptr<Request>> sends;
  for (int child = node * fan_out + 1; child <= (node + 1) * fan_out && child < circle.size(); ++child) {
    sends.push_back(circle.send(data, bytes, root + child, tag));
  }
  for (std::unique_ptr<Request>& send : sends) co_await send;
}

/// Sends to the position `distance` ahead and receives from the one as far behind, so that no position is swamped.
Task swap_blocks(const Circle& circle, const std::byte* in, Range sent, std::byte* out, Range received, int distance,
                 int tag) {
  if (distance == 0) {
    std::copy_n(in + sent.begin, sent.size, out + received.begin);
    co_return;
  }
  const std::int64_t piece = 64 * circle.chunk_bytes();
  for (std::int64_t done = 0; done < std::max(sent.size, received.size); done += piece) {
    auto receive = circle.receive(out + received.begin + std::min(done, received.size),
                                  std::min(piece, received.size - done), circle.position() - distance, tag);
    auto send = circle.send(in + sent.begin + std::min(done, sent.size), std::min(piece, sent.size - done),
                            circle.position() + distance, tag);
    co_await receive;
    co_await send;
  }
}

}  // namespace

Task broadcast(Circle& circle, std::byte* data, std::int64_t bytes, int root) {
  const int fan_out = bytes >= circle.size() * circle.chunk_bytes() ? 1 : 2;
  const Circle::Lap lap = [&](Range range, Lane lane) {
    return broadcast_lap(circle, data + range.begin, range.size, root, fan_out, lane.tag);
  };
  Flow flow;
  co_await circle.run_laps(bytes, circle.chunk_bytes(), lap, flow);
}

Task all_to_all(Circle& circle, const std::byte* in, std::span<const Range> sent, std::byte* out,
                std::span<const Range> received) {
  const Circle::Lap lap = [&](Range range, Lane lane) {
    const auto distance = static_cast<int>(range.begin);
    return swap_blocks(circle, in, sent[circle.wrap(circle.position() + distance)], out,
                       received[circle.wrap(circle.position() - distance)], distance, lane.tag);
  };
  Flow flow;
  co_await circle.run_laps(circle.size(), 1, lap, flow);
}

}  // namespace ringfuse::comm::host
