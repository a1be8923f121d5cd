#include <algorithm>
#include <deque>
#include <utility>
#include <vector>

#include <ringfuse/comm/ring.hpp>
#include <ringfuse/comm/ring_schedule.hpp>
#include <ringfuse/core/device.hpp>
#include <ringfuse/core/shape.hpp>

namespace ringfuse::comm {
namespace {

using kernels::Operand;

/// This rank's place in the ring.
struct Ring {
  std::unique_ptr<Transport> transport;
  Stream& stream;
  int position = 0;
  int next = 0;
  int previous = 0;
};

using Lap = Reduction;

/// Runs one lap at a time, with a tag and two buffers of its own. Laps are dealt to the lanes in turn, so all ranks run
/// a lap in the same lane.
class Lane {
 public:
  Lane(Ring& ring, int tag, std::int64_t chunk_size)
      : ring_(ring),
        tag_(tag),
        outgoing_(ring.stream.memory().allocate(chunk_size * size_of(DType::fp32))),
        incoming_(ring.stream.memory().allocate(chunk_size * size_of(DType::fp32))) {}

  void add(const Lap& lap) { laps_.push_back(lap); }
  bool idle() const { return laps_.empty(); }

  /// Returns whether anything moved.
  bool advance() {
    if (idle()) return false;
    if (!receive_) {
      start_lap();
      return true;
    }
    if (!receive_->done() || !send_->done()) return false;
    finish_hop();
    return true;
  }

 private:
  const Lap& lap() const { return laps_.front(); }
  Hop hop() const { return ring_hop(ring_.position, ring_.transport->size(), hop_, lap().wire); }
  Range chunk(int index) const { return even_part({0, lap().count}, ring_.transport->size(), index); }

  /// On an fp32 wire, the values themselves serve as the message wherever they can.
  bool unpacked_wire() const { return lap().wire == DType::fp32; }

  static std::span<std::byte> message(Operand start, Range chunk) {
    return {static_cast<std::byte*>(start.data), static_cast<std::size_t>(chunk.size * size_of(start.type))};
  }

  void start_lap() {
    hop_ = 0;
    const Range first = chunk(hop().sent_chunk);
    const Operand own{lap().values + first.begin};
    const Operand packed = unpacked_wire() ? own : Operand{outgoing_.get(), lap().wire};
    if (!unpacked_wire()) ring_.stream.launch(kernels::Convert{own, packed, first.size});
    start_hop(packed);
  }

  void start_hop(Operand to_send) {
    const Hop now = hop();
    const Range received = chunk(now.received_chunk);
    arrival_ =
        unpacked_wire() && !now.folds ? Operand{lap().values + received.begin} : Operand{incoming_.get(), lap().wire};
    receive_ = ring_.transport->receive(message(arrival_, received), ring_.previous, tag_);
    send_ = ring_.transport->send(message(to_send, chunk(now.sent_chunk)), ring_.next, tag_);
  }

  void finish_hop() {
    const Hop now = hop();
    const Range received = chunk(now.received_chunk);
    const Operand own{lap().values + received.begin};
    const Operand result = unpacked_wire() && now.complete ? own : arrival_;
    if (now.folds) {
      ring_.stream.launch(kernels::Binary<kernels::ExtendMean>{arrival_, own, result, received.size, now.fold});
    }
    // The rank that completes a chunk unpacks the rounded mean too, so that it holds what all others will.
    if (now.complete && !unpacked_wire()) ring_.stream.launch(kernels::Convert{result, own, received.size});

    std::swap(outgoing_, incoming_);
    if (++hop_ < hops_in_a_lap(ring_.transport->size())) return start_hop(result);
    receive_.reset();
    laps_.pop_front();
    if (!idle()) start_lap();
  }

  Ring& ring_;
  int tag_;
  std::shared_ptr<void> outgoing_;
  std::shared_ptr<void> incoming_;
  std::deque<Lap> laps_;
  int hop_ = 0;
  Operand arrival_;
  std::unique_ptr<Request> send_;
  std::unique_ptr<Request> receive_;  ///< Null between laps.
};

class RingReducer final : public Reducer {
 public:
  RingReducer(std::unique_ptr<Transport> transport, std::span<const int> order, Stream& stream, RingOptions options)
      : ring_{std::move(transport), stream}, lap_size_(options.chunk_size * std::ssize(order)) {
    const std::size_t position = std::find(order.begin(), order.end(), ring_.transport->rank()) - order.begin();
    ring_.position = static_cast<int>(position);
    ring_.next = order[(position + 1) % order.size()];
    ring_.previous = order[(position + order.size() - 1) % order.size()];
    for (int tag = 0; tag < options.laps_in_flight; ++tag) lanes_.emplace_back(ring_, tag, options.chunk_size);
  }

  void start(const Reduction& whole) override {
    if (whole.ready != nullptr) ring_.stream.wait(*whole.ready);
    for (std::int64_t begin = 0; begin < whole.count; begin += lap_size_) {
      lanes_[next_lane_].add({whole.values + begin, std::min(lap_size_, whole.count - begin), whole.wire});
      next_lane_ = (next_lane_ + 1) % lanes_.size();
    }
  }

  Progress poll() override {
    bool moved = false;
    for (Lane& lane : lanes_) moved = lane.advance() || moved;
    if (std::ranges::all_of(lanes_, &Lane::idle)) return Progress::finished;
    return moved ? Progress::moved : Progress::waiting;
  }

 private:
  Ring ring_;
  std::int64_t lap_size_;
  std::deque<Lane> lanes_;
  std::size_t next_lane_ = 0;
};

}  // namespace

std::unique_ptr<Reducer> make_ring_reducer(std::unique_ptr<Transport> transport, std::span<const int> order,
                                           Stream& stream, RingOptions options) {
  return std::make_unique<RingReducer>(std::move(transport), order, stream, options);
}

}  // namespace ringfuse::comm
