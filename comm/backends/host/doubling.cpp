#include <algorithm>
#include <array>
#include <bit>

#include <ringfuse/comm/backends/host/doubling.hpp>

namespace ringfuse::comm::host {
namespace {

/// The exchanges need a power of two of seats. The positions over that pair up on the first seats, where the second of
/// each pair hands its values to the first and gets the result from it.
struct Seats {
  explicit Seats(int positions)
      : count(static_cast<int>(std::bit_floor(static_cast<unsigned>(positions)))), pairs(positions - count) {}

  int seat_of(int position) const { return position < 2 * pairs ? position / 2 : position - pairs; }
  int first_in(int seat) const { return seat + std::min(seat, pairs); }

  int count;
  int pairs;
};

Task doubling_lap(const RingGroup& group, const Reduction& reduction, Range range, Lane lane) {
  const Seats seats(group.size());
  const int position = group.position();
  const int seat = seats.seat_of(position);
  const std::int64_t bytes = reduction.bytes_of(range.size);
  std::byte* held = lane.outgoing;
  reduction.pack(range, held);
  if (position != seats.first_in(seat)) {
    co_await group.send(held, bytes, position - 1, lane.tag);
    co_await group.receive(held, bytes, position - 1, lane.tag);
    reduction.unpack(held, range);
    co_return;
  }
  if (seat < seats.pairs) {
    co_await group.receive(lane.incoming, bytes, position + 1, lane.tag);
    const std::array pair{Partial{held, group.weight(position)}, Partial{lane.incoming, group.weight(position + 1)}};
    reduction.fold(pair, range, held);
  }
  for (int distance = 1; distance < seats.count; distance *= 2) {
    const int partner = seats.first_in(seat ^ distance);
    auto receive = group.receive(lane.incoming, bytes, partner, lane.tag);
    auto send = group.send(held, bytes, partner, lane.tag);
    co_await receive;
    co_await send;
    // Both partners put the lower half first, and so get the same bits.
    const int lower = seat & ~(2 * distance - 1);
    const int middle = seats.first_in(lower + distance);
    const bool is_lower = position < middle;
    const std::array halves{
        Partial{is_lower ? held : lane.incoming, group.weight(seats.first_in(lower), middle)},
        Partial{is_lower ? lane.incoming : held, group.weight(middle, seats.first_in(lower + 2 * distance))}};
    reduction.fold(halves, range, held);
  }
  if (seat < seats.pairs) co_await group.send(held, bytes, position + 1, lane.tag);
}

}  // namespace

Task doubling_all_reduce(RingGroup& group, const Reduction& reduction, Flow& flow) {
  const RingGroup::Lap lap = [&](Range range, Lane lane) { return doubling_lap(group, reduction, range, lane); };
  co_await group.run_laps(reduction.count(), reduction.elements_in(group.chunk_bytes()), lap, flow);
}

}  // namespace ringfuse::comm::host
