#include <cstring>
#include <deque>
#include <future>
#include <thread>

#include <fmt/format.h>
#include <nccl.h>

#include <ringfuse/comm/backoff.hpp>
#include <ringfuse/comm/division.hpp>
#include <ringfuse/comm/nccl/module.hpp>
#include <ringfuse/core/cuda/owned.hpp>
#include <ringfuse/core/device.hpp>
#include <ringfuse/core/error.hpp>
#include <ringfuse/core/loadable.hpp>

// The communicator is non-blocking, which is what makes it safe to abort. A call may then return before its kernel is
// on the stream, and nothing may be queued behind it until NCCL says that it is.

namespace ringfuse::comm {
namespace {

using kernels::Operand;

void check(ncclResult_t result) {
  if (result == ncclSuccess || result == ncclInProgress) return;
  const std::string_view detail = ncclGetLastError(nullptr);
  throw Error(
      fmt::format("NCCL failed: {}{}{}. Check the network and the other ranks' logs; NCCL_DEBUG=INFO says more, and "
                  "--transport mpi does without NCCL",
                  ncclGetErrorString(result), detail.empty() ? "" : ": ", detail));
}

ncclDataType_t data_type(DType type) {
  if (type == DType::fp32) return ncclFloat32;
  return type == DType::fp16 ? ncclFloat16 : ncclBfloat16;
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

class NcclReducer final : public Reducer {
 public:
  NcclReducer(const NcclModule::Membership& membership, Device& device, Stream& stream, std::int64_t most_packed)
      : device_(device),
        stream_(stream),
        ranks_(membership.ranks),
        packed_(stream.memory().allocate(most_packed * size_of(DType::fp16) + size_of(DType::fp32))),
        unpacked_(device.make_event()) {
    ncclUniqueId id{};
    std::memcpy(&id, membership.id.data(), sizeof id);
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = 0;
    stream.bind_to_thread();
    check(ncclCommInitRankConfig(communicator_.out(), membership.ranks, id, membership.rank, &config));
    for (const Backoff backoff; in_progress();) backoff.wait();

    // NCCL connects and allocates in its first collective. Better now than in the middle of backward, with memory at
    // its fullest.
    stream.zero(packed_.get(), sizeof(float));
    start({static_cast<float*>(packed_.get()), 1});
    for (const Backoff backoff; poll() != Progress::finished;) backoff.wait();
  }

  void start(const Reduction& reduction) override { waiting_.push_back(reduction); }

  Progress poll() override {
    stream_.bind_to_thread();
    bool moved = false;
    while (!in_progress()) {
      if (issued_) {
        unpack(waiting_.front());
        waiting_.pop_front();
        issued_ = false;
      }
      if (waiting_.empty()) return unpacked_->done() ? Progress::finished : Progress::queued;
      pack_and_issue(waiting_.front());
      issued_ = moved = true;
    }
    return moved ? Progress::moved : Progress::waiting;
  }

 private:
  /// Also where a fault of the network shows.
  bool in_progress() const {
    ncclResult_t state = ncclSuccess;
    check(ncclCommGetAsyncError(communicator_.get(), &state));
    check(state);
    return state == ncclInProgress;
  }

  /// One buffer serves all buckets, since the stream runs them one after the other. fp32 needs none.
  Operand wire_of(const Reduction& reduction) const {
    return {reduction.wire == DType::fp32 ? reduction.values : packed_.get(), reduction.wire};
  }

  void divide(Operand from, Operand to, std::int64_t count, float divisor) {
    stream_.launch(kernels::Unary<kernels::Divide>{from, to, count, {divisor}});
  }

  void pack_and_issue(const Reduction& reduction) {
    const ProfileRange range(device_, "pack and all-reduce");
    // Not earlier: a wait for a later bucket in front of this one would hold it back until backward got that far.
    if (reduction.ready != nullptr) stream_.wait(*reduction.ready);
    const Operand wire = wire_of(reduction);
    if (wire.type != DType::fp32)
      divide({reduction.values}, wire, reduction.count, split_division(ranks_, wire.type).before);
    // Not ncclAvg: that multiplies by 1/N rounded to the wire's type, and does so first.
    check(ncclAllReduce(wire.data, wire.data, reduction.count, data_type(wire.type), ncclSum, communicator_.get(),
                        static_cast<cudaStream_t>(stream_.bind_to_thread())));
  }

  void unpack(const Reduction& reduction) {
    const ProfileRange range(device_, "unpack");
    divide(wire_of(reduction), {reduction.values}, reduction.count, split_division(ranks_, reduction.wire).after);
    stream_.record(*unpacked_);
  }

  Device& device_;
  Stream& stream_;
  int ranks_;
  std::shared_ptr<void> packed_;
  std::unique_ptr<Event> unpacked_;
  std::deque<Reduction> waiting_;
  bool issued_ = false;  ///< For the first of those waiting.

  cuda::Owned<ncclComm_t, abort_communicator> communicator_;
};

std::string version() {
  int code = 0;
  check(ncclGetVersion(&code));
  return fmt::format("{}.{}.{}", code / 10000, code / 100 % 100, code % 100);
}

std::string make_id() {
  ncclUniqueId id{};
  check(ncclGetUniqueId(&id));
  return {id.internal, sizeof id.internal};
}

std::unique_ptr<Reducer> connect(const NcclModule::Membership& membership, Device& device, Stream& stream,
                                 std::int64_t most_packed) {
  return std::make_unique<NcclReducer>(membership, device, stream, most_packed);
}

constexpr NcclModule functions{version, make_id, connect};

}  // namespace
}  // namespace ringfuse::comm

RINGFUSE_EXPORT_MODULE(ringfuse::comm::functions);
