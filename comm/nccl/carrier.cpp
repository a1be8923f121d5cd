#include <algorithm>
#include <cstdlib>
#include <future>
#include <thread>

#include <fmt/format.h>
#include <nccl.h>

#include <ringfuse/comm/division.hpp>
#include <ringfuse/comm/nccl/module.hpp>
#include <ringfuse/core/cuda/owned.hpp>
#include <ringfuse/core/device.hpp>
#include <ringfuse/core/error.hpp>
#include <ringfuse/core/kernels/kernel.hpp>
#include <ringfuse/core/loadable.hpp>

// The communicator is non-blocking, which is what makes it safe to abort. A call may then return before its kernel is
// on the stream, and nothing may be queued behind it until NCCL says that it is.

namespace ringfuse::comm {
namespace {

void require_success(ncclResult_t result) {
  if (result == ncclSuccess || result == ncclInProgress) return;
  const std::string_view detail = ncclGetLastError(nullptr);
  throw Error(
      fmt::format("NCCL failed: {}{}{}. Check the network and the other ranks' logs; NCCL_DEBUG=INFO says more, and "
                  "--transport mpi does without NCCL",
                  ncclGetErrorString(result), detail.empty() ? "" : ": ", detail));
}

ncclDataType_t data_type(DType type) {
  // In the order of DType. NCCL has no int16, so that travels as int32.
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

std::string description() {
  int code = 0;
  require_success(ncclGetVersion(&code));
  const char* algorithm = std::getenv("NCCL_ALGO");
  return fmt::format("NCCL {}.{}.{} ({})", code / 10000, code / 100 % 100, code % 100,
                     algorithm != nullptr && *algorithm != '\0' ? algorithm : "any algorithm");
}

/// Aborting ends the kernels that wait for another rank at once. It may then wait for the node's other ranks to abort
/// too, and after an error on this rank alone they never will; so it is left behind on a thread.
void abort_communicator(ncclComm_t communicator) noexcept {
  std::packaged_task<void()> abort([communicator] { ncclCommAbort(communicator); });
  const std::future<void> aborted = abort.get_future();
  std::thread thread(std::move(abort));
  if (aborted.wait_for(std::chrono::seconds(3)) == std::future_status::ready) return thread.join();
  thread.detach();
}

class NcclCarrier final : public Carrier {
 public:
  NcclCarrier(const NcclModule::Membership& membership, Device& device, Stream& stream)
      : membership_(membership), device_(device), stream_(stream) {}

  Task run(const Work& work) override {
    if (communicator_.get() == nullptr) co_await connect();
    if (work.collective == Collective::all_reduce || work.collective == Collective::reduce_scatter) {
      co_await reduce(work);
      co_return;
    }
    move(work);
    co_await [&] { return !in_progress(); };
  }

  void check() override {
    if (communicator_.get() != nullptr) in_progress();
  }

  std::string description() const override { return comm::description(); }

 private:
  Task connect() {
    ncclUniqueId id{};
    if (membership_.member == 0) require_success(ncclGetUniqueId(&id));
    Work share{Collective::broadcast, {DType::uint8}};
    share.pieces.push_back({&id, &id, sizeof id});
    co_await membership_.host.run(share);
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = 0;
    stream_.bind_to_thread();
    require_success(ncclCommInitRankConfig(communicator_.out(), membership_.members, id, membership_.member, &config));
    co_await [&] { return !in_progress(); };
  }

  /// Also where a fault of the network shows.
  bool in_progress() const {
    ncclResult_t state = ncclSuccess;
    require_success(ncclCommGetAsyncError(communicator_.get(), &state));
    require_success(state);
    return state == ncclInProgress;
  }

  cudaStream_t native_stream() { return static_cast<cudaStream_t>(stream_.bind_to_thread()); }

  Task reduce(const Work& work) {
    const Arithmetic& arithmetic = work.arithmetic;
    const DType wire = arithmetic.wire == DType::int16 ? DType::int32 : arithmetic.wire;
    const Division division =
        arithmetic.op == ReduceOp::average ? split_division(membership_.members, wire) : Division();
    const kernels::Scale before{arithmetic.prescale, division.before};
    const kernels::Scale after{arithmetic.postscale, division.after};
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
        require_success(ncclAllReduce(message.from, message.to, message.count, data_type(wire),
                                      operation(arithmetic.op), communicator_.get(), native_stream()));
      }
    }
    co_await [&] { return !in_progress(); };
    const ProfileRange range(device_, "unpack");
    if (packs || after != kernels::Scale()) stream_.launch(kernels::Repack{results, wire, arithmetic.type, after});
  }

  /// Returns the pieces to unpack. One buffer serves all works, since the stream runs them one after the other.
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
    for (int member = 0; member < membership_.member; ++member) own = own + work.sent[member];
    return {{own.data, work.pieces[0].to, work.output_count}};
  }

  void reduce_scatter(const Piece& message, DType wire, const Work& work) {
    const ncclRedOp_t op = operation(work.arithmetic.op);
    if (message.count > 0 && all_equal(work.sent)) {
      return require_success(ncclReduceScatter(message.from, message.to, work.sent[0], data_type(wire), op,
                                               communicator_.get(), native_stream()));
    }
    require_success(ncclGroupStart());
    for_each_block(work.sent, wire, [&](int member, std::int64_t offset, std::int64_t count) {
      require_success(ncclReduce(static_cast<const std::byte*>(message.from) + offset, message.to, count,
                                 data_type(wire), op, member, communicator_.get(), native_stream()));
    });
    require_success(ncclGroupEnd());
  }

  /// As bytes, whatever the type.
  void move(const Work& work) {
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
    if (work.collective == Collective::all_gather && bytes > 0 && all_equal(work.received)) {
      return require_success(ncclAllGather(in, out, bytes, ncclUint8, communicator, native_stream()));
    }
    require_success(ncclGroupStart());
    for_each_block(work.sent, type, [&](int member, std::int64_t offset, std::int64_t count) {
      require_success(ncclSend(in + offset, count * size_of(type), ncclUint8, member, communicator, native_stream()));
    });
    for_each_block(work.received, type, [&](int member, std::int64_t offset, std::int64_t count) {
      const std::int64_t size = count * size_of(type);
      const std::byte* own = member == membership_.member ? in : out + offset;  // The others' is not read.
      require_success(work.collective == Collective::all_gather
                          ? ncclBroadcast(own, out + offset, size, ncclUint8, member, communicator, native_stream())
                          : ncclRecv(out + offset, size, ncclUint8, member, communicator, native_stream()));
    });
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
  cuda::Owned<ncclComm_t, abort_communicator> communicator_;
};

std::unique_ptr<Carrier> make_carrier(const NcclModule::Membership& membership, Device& device, Stream& stream) {
  return std::make_unique<NcclCarrier>(membership, device, stream);
}

constexpr NcclModule functions{description, make_carrier};

}  // namespace
}  // namespace ringfuse::comm

RINGFUSE_EXPORT_MODULE(ringfuse::comm::functions);
