#include <algorithm>
#include <vector>

#include <ringfuse/comm/backends/staged_backend.hpp>
#include <ringfuse/core/shape.hpp>

// One pinned buffer serves all collectives: the stream orders each one's copies after those of the one before.

namespace ringfuse::comm {
namespace {

class StagedBackend final : public Backend {
 public:
  StagedBackend(Backend& host, Device& device, Stream& stream)
      : host_(host), device_(device), stream_(stream), last_copy_(device.make_event()) {}

  ~StagedBackend() override { wait_before_freeing(*last_copy_); }

  Task run(const Work& work) override {
    if (work.collective == Collective::all_to_all) return all_to_all(work);
    if (work.collective != Collective::all_reduce) return move_data(work);
    return is_adasum(work.arithmetic.op) ? adasum(work) : all_reduce(work);
  }

  std::string description() const override { return host_.description() + ", through pinned memory"; }

 private:
  static constexpr std::int64_t slice_bytes = std::int64_t{4} << 20;

  /// Works in slices, so that copying one slice overlaps with reducing another.
  Task all_reduce(const Work& work) {
    const std::int64_t size = size_of(work.arithmetic.type);
    const std::int64_t bytes = work.count() * size;
    co_await reserve(bytes);
    const auto slice = [&](std::int64_t index) {
      return Range{index * slice_bytes, std::min(slice_bytes, bytes - index * slice_bytes)};
    };
    const std::int64_t slices = divide_up(bytes, slice_bytes);
    while (std::ssize(arrived_) < slices) arrived_.push_back(device_.make_event());
    for (std::int64_t index = 0; index < slices; ++index) {
      copy_pieces(work, slice(index), Stream::Copy::to_host);
      stream_.record(*arrived_[index]);
    }
    Work on_host{.arithmetic = work.arithmetic, .is_fused = work.is_fused};
    for (std::int64_t index = 0; index < slices; ++index) {
      co_await [&] { return arrived_[index]->done(); };
      on_host.pieces.assign(1,
                            {pinned() + slice(index).begin, pinned() + slice(index).begin, slice(index).size / size});
      co_await host_.run(on_host);
      copy_pieces(work, slice(index), Stream::Copy::to_device);
    }
  }

  /// Its coefficients depend on whole tensors, so it cannot work in slices.
  Task adasum(const Work& work) {
    const std::int64_t size = size_of(work.arithmetic.type);
    const Range whole{0, work.count() * size};
    co_await reserve(whole.size);
    copy_pieces(work, whole, Stream::Copy::to_host);
    co_await [&] { return last_copy_->done(); };
    Work on_host = work;
    std::byte* place = pinned();
    for (Piece& piece : on_host.pieces) {
      piece = {place, place, piece.count};
      place += piece.count * size;
    }
    co_await host_.run(on_host);
    copy_pieces(work, whole, Stream::Copy::to_device);
  }

  /// Copies a byte range of the pieces, which are treated as one array.
  void copy_pieces(const Work& work, Range bytes, Stream::Copy direction) {
    std::int64_t start = 0;
    for (const Piece& piece : work.pieces) {
      const std::int64_t end = start + piece.count * size_of(work.arithmetic.type);
      const std::int64_t first = std::max(start, bytes.begin);
      const std::int64_t length = std::min(end, bytes.end()) - first;
      if (length > 0 && direction == Stream::Copy::to_host) {
        stream_.copy(pinned() + first, static_cast<const std::byte*>(piece.from) + (first - start), length, direction);
      } else if (length > 0) {
        stream_.copy(static_cast<std::byte*>(piece.to) + (first - start), pinned() + first, length, direction);
      }
      start = end;
    }
    stream_.record(*last_copy_);
  }

  Task move_data(const Work& work) {
    const Piece& piece = work.pieces[0];
    const std::int64_t in_bytes = piece.count * size_of(work.arithmetic.type);
    const std::int64_t out_bytes = work.output_count * size_of(work.arithmetic.type);
    co_await reserve(in_bytes + out_bytes);
    stream_.copy(pinned(), piece.from, in_bytes, Stream::Copy::to_host);
    stream_.record(*last_copy_);
    co_await [&] { return last_copy_->done(); };
    Work on_host = work;
    on_host.pieces[0] = {pinned(), pinned() + in_bytes, piece.count};
    co_await host_.run(on_host);
    stream_.copy(piece.to, pinned() + in_bytes, out_bytes, Stream::Copy::to_device);
    stream_.record(*last_copy_);
  }

  Task all_to_all(const Work& work) {
    const Work::Blocks sent = work.sent_blocks();
    const Work::Blocks received = work.received_blocks();
    std::int64_t bytes = 0;
    for (std::size_t member = 0; member < sent.size(); ++member)
      bytes += std::ssize(sent[member]) + std::ssize(received[member]);
    co_await reserve(bytes);
    std::byte* place = pinned();
    for (const std::span block : sent) {
      stream_.copy(place, block.data(), std::ssize(block), Stream::Copy::to_host);
      place += block.size();
    }
    stream_.record(*last_copy_);
    co_await [&] { return last_copy_->done(); };
    Work on_host{Collective::all_to_all, work.arithmetic, {}, work.send_counts, work.receive_counts};
    on_host.pieces.push_back({pinned(), place, 0});
    co_await host_.run(on_host);
    for (const std::span block : received) {
      stream_.copy(block.data(), place, std::ssize(block), Stream::Copy::to_device);
      place += block.size();
    }
    stream_.record(*last_copy_);
  }

  Task reserve(std::int64_t bytes) {
    if (pinned_ && bytes <= capacity_) co_return;
    co_await [&] { return last_copy_->done(); };
    pinned_ = device_.staging_memory().allocate(bytes);
    capacity_ = bytes;
  }

  std::byte* pinned() const { return static_cast<std::byte*>(pinned_.get()); }

  Backend& host_;
  Device& device_;
  Stream& stream_;
  std::unique_ptr<Event> last_copy_;
  std::vector<std::unique_ptr<Event>> arrived_;
  std::shared_ptr<void> pinned_;
  std::int64_t capacity_ = 0;
};

}  // namespace

std::unique_ptr<Backend> make_staged_backend(Backend& host, Device& device, Stream& stream) {
  return std::make_unique<StagedBackend>(host, device, stream);
}

}  // namespace ringfuse::comm
