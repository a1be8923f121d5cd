#include <algorithm>
#include <cstdlib>

#include <fmt/format.h>

#include <ringfuse/comm/backends/nccl/average_divisors.hpp>
#include <ringfuse/comm/backends/nccl/communicator.hpp>
#include <ringfuse/core/device.hpp>
#include <ringfuse/core/kernels/kernel.hpp>
#include <ringfuse/core/module_loader.hpp>

namespace ringfuse::comm {
namespace {

/// A ring's latency grows with its length: 2 us per hop, in which a fast link moves about this many bytes. Below that,
/// NCCL's tree and switch algorithms are faster.
constexpr std::int64_t min_ring_bytes_per_rank = 128 << 10;

ncclDataType_t data_type(DType type) {
  // In the order of DType. NCCL has no int16, which is sent as int32.
  constexpr std::array types{ncclFloat32, ncclFloat16, ncclBfloat16, ncclUint8, ncclInt32,
                             ncclFloat64, ncclInt8,    ncclInt32,    ncclInt64, ncclUint8};
  return types.at(static_cast<std::size_t>(type));
}

/// Not ncclAvg: that multiplies by 1/N rounded to the wire's type, and does so first.
ncclRedOp_t operation(ReduceOp op) {
  constexpr std::array operations{ncclSum, ncclSum, ncclMin, ncclMax, ncclProd};
  return operations.at(static_cast<std::size_t>(op));
}

bool all_equal(const std::vector<std::int64_t>& counts) {
  return std::ranges::count(counts, counts[0]) == std::ssize(counts);
}

std::string version_text() {
  const int code = nccl_version();
  return fmt::format("NCCL {}.{}.{}", code / 10000, code / 100 % 100, code % 100);
}

std::string description() {
  const char* algorithm = std::getenv("NCCL_ALGO");
  return fmt::format("{} ({})", version_text(),
                     algorithm != nullptr && *algorithm != '\0' ? algorithm : "any algorithm");
}

/// Runs collectives on GPU memory with NCCL. It has a default communicator and may have a ring-only one. Both use the
/// same stream, so all ranks run their kernels in the same order.
class NcclBackend final : public Backend {
 public:
  NcclBackend(NcclModule::Membership membership, Device& device, Stream& stream)
      : membership_(std::move(membership)), device_(device), stream_(stream) {}

  ~NcclBackend() override {
    communicator_.start_abort();
    ring_.start_abort();
  }

  Task run(const Work& work) override {
    if (communicator_.get() == nullptr) co_await connect();
    if (work.collective == Collective::all_reduce || work.collective == Collective::reduce_scatter) {
      co_await reduce(work);
      co_return;
    }
    move_data(work);
    co_await [&] { return !in_progress(); };
  }

  void check() override { in_progress(); }

  std::string description() const override {
    if (ring_.get() == nullptr) return comm::description();
    return fmt::format("{} (Ring from {:g} MiB)", version_text(), static_cast<double>(min_ring_bytes()) / (1 << 20));
  }

 private:
  Task connect() {
    co_await communicator_.connect(/*is_ring=*/false);
    if (!membership_.wants_ring || membership_.members == 1) co_return;
    std::int32_t tuned = has_nccl_tuning() ? 1 : 0;  // The hosts' config files may differ.
    Work vote{Collective::all_reduce, {DType::int32, DType::int32, ReduceOp::max}};
    vote.pieces.push_back({&tuned, &tuned, 1});
    co_await membership_.host.run(vote);
    if (tuned != 0) co_return;
    co_await ring_.connect(/*is_ring=*/true);
    // NCCL allocates in a communicator's first collective, which must not be in the middle of backward.
    const std::shared_ptr<void> value = stream_.memory().allocate(1);
    stream_.zero(value.get(), 1);
    require_success(ncclAllReduce(value.get(), value.get(), 1, ncclUint8, ncclSum, ring_.get(), native_stream()));
    co_await [&] { return !in_progress(); };
  }

  void require_success(ncclResult_t result) const { communicator_.require_success(result); }
  bool in_progress() const { return communicator_.in_progress() || ring_.in_progress(); }
  std::int64_t min_ring_bytes() const { return membership_.members * min_ring_bytes_per_rank; }

  cudaStream_t native_stream() { return static_cast<cudaStream_t>(stream_.bind_to_thread()); }

  /// All-reduce and reduce-scatter. Packs the input only if it has several pieces, or needs converting or scaling.
  Task reduce(const Work& work) {
    const Arithmetic& arithmetic = work.arithmetic;
    const DType wire = arithmetic.wire == DType::int16 ? DType::int32 : arithmetic.wire;
    const AverageDivisors divisors =
        arithmetic.op == ReduceOp::average ? average_divisors(membership_.members, wire) : AverageDivisors();
    const kernels::Scale before{arithmetic.prescale, divisors.before};
    const kernels::Scale after{arithmetic.postscale, divisors.after};
    const bool packs = work.pieces.size() > 1 || wire != arithmetic.type || before != kernels::Scale();
    const bool scatters = work.collective == Collective::reduce_scatter;

    Piece message = work.pieces[0];
    std::vector<Piece> results{{message.to, message.to, scatters ? work.output_count : message.count}};
    {
      const ProfileRange range(device_, "pack and reduce");
      if (packs) results = pack(work, wire, before);
      if (packs) message = {packed_.get(), const_cast<void*>(results[0].from), work.count()};
      if (scatters) reduce_scatter(message, wire, work);
      if (!scatters && message.count > 0) {
        const bool uses_ring = ring_.get() != nullptr && message.count * size_of(wire) >= min_ring_bytes();
        require_success(ncclAllReduce(message.from, message.to, message.count, data_type(wire),
                                      operation(arithmetic.op), (uses_ring ? ring_ : communicator_).get(),
                                      native_stream()));
      }
    }
    co_await [&] { return !in_progress(); };
    const ProfileRange range(device_, "unpack");
    if (packs || after != kernels::Scale()) stream_.launch(kernels::Repack{results, wire, arithmetic.type, after});
  }

  /// Returns the pieces to unpack. One buffer serves all collectives, since the stream runs them one after the other.
  std::vector<Piece> pack(const Work& work, DType wire, kernels::Scale scale) {
    if (!packed_ || work.count() * size_of(wire) > capacity_) {
      capacity_ = work.count() * size_of(wire);
      packed_ = stream_.memory().allocate(capacity_);
    }
    std::vector<Piece> inputs;
    std::vector<Piece> results;
    kernels::Operand place{packed_.get(), wire};
    for (const Piece& piece : work.pieces) {
      inputs.push_back({piece.from, place.data, piece.count});
      results.push_back({place.data, piece.to, piece.count});
      place = place + piece.count;
    }
    stream_.launch(kernels::Repack{inputs, work.arithmetic.type, wire, scale});
    if (work.collective == Collective::all_reduce) return results;
    kernels::Operand own{packed_.get(), wire};
    for (int member = 0; member < membership_.member; ++member) own = own + work.send_counts[member];
    return {{own.data, work.pieces[0].to, work.output_count}};
  }

  void reduce_scatter(const Piece& message, DType wire, const Work& work) {
    const ncclRedOp_t op = operation(work.arithmetic.op);
    if (message.count > 0 && all_equal(work.send_counts)) {
      return require_success(ncclReduceScatter(message.from, message.to, work.send_counts[0], data_type(wire), op,
                                               communicator_.get(), native_stream()));
    }
    require_success(ncclGroupStart());
    for_each_block(work.send_counts, wire, [&](int member, std::int64_t offset, std::int64_t count) {
      require_success(ncclReduce(static_cast<const std::byte*>(message.from) + offset, message.to, count,
                                 data_type(wire), op, member, communicator_.get(), native_stream()));
    });
    require_success(ncclGroupEnd());
  }

  /// Broadcast, all-gather and all-to-all, which send bytes whatever the type.
  void move_data(const Work& work) {
    const DType type = work.arithmetic.type;
    const auto* in = static_cast<const std::byte*>(work.pieces[0].from);
    auto* out = static_cast<std::byte*>(work.pieces[0].to);
    const std::int64_t bytes = work.count() * size_of(type);
    ncclComm_t communicator = communicator_.get();
    if (work.collective == Collective::broadcast) {
      if (bytes > 0)
        require_success(ncclBroadcast(in, out, bytes, ncclUint8, work.root, communicator, native_stream()));
      return;
    }
    if (work.collective == Collective::all_gather && bytes > 0 && all_equal(work.receive_counts)) {
      return require_success(ncclAllGather(in, out, bytes, ncclUint8, communicator, native_stream()));
    }
    require_success(ncclGroupStart());
    const Work::Blocks sent = work.sent_blocks();
    const Work::Blocks received = work.received_blocks();
    for (int member = 0; member < std::ssize(sent); ++member) {
      const std::span block = sent[member];
      if (!block.empty())
        require_success(ncclSend(block.data(), block.size(), ncclUint8, member, communicator, native_stream()));
    }
    for (int member = 0; member < std::ssize(received); ++member) {
      const std::span block = received[member];
      if (block.empty()) continue;
      const std::byte* own = member == membership_.member ? in : block.data();  // Only the root's is read.
      require_success(
          work.collective == Collective::all_gather
              ? ncclBroadcast(own, block.data(), block.size(), ncclUint8, member, communicator, native_stream())
              : ncclRecv(block.data(), block.size(), ncclUint8, member, communicator, native_stream()));
    }
    require_success(ncclGroupEnd());
  }

  /// Calls `call(member, offset in bytes, count)` for the blocks that are not empty.
  static void for_each_block(const std::vector<std::int64_t>& counts, DType type, const auto& call) {
    std::int64_t offset = 0;
    for (int member = 0; member < std::ssize(counts); offset += counts[member++] * size_of(type)) {
      if (counts[member] > 0) call(member, offset, counts[member]);
    }
  }

  NcclModule::Membership membership_;
  Device& device_;
  Stream& stream_;
  std::shared_ptr<void> packed_;
  std::int64_t capacity_ = 0;
  NcclCommunicator communicator_{membership_, stream_};
  NcclCommunicator ring_{membership_, stream_};  ///< For large all-reduces; connected only with `wants_ring`.
};

std::unique_ptr<Backend> make_backend(const NcclModule::Membership& membership, Device& device, Stream& stream) {
  return std::make_unique<NcclBackend>(membership, device, stream);
}

constexpr NcclModule functions{description, nccl_blocks, make_backend};

}  // namespace
}  // namespace ringfuse::comm

RINGFUSE_EXPORT_MODULE(ringfuse::comm::functions);
