#include <array>
#include <cstdlib>
#include <string_view>
#include <unordered_map>
#include <utility>

#include <ringfuse/comm/backends/nccl/module.hpp>
#include <ringfuse/comm/groups/call_check.hpp>
#include <ringfuse/comm/groups/communicator.hpp>
#include <ringfuse/comm/world.hpp>

namespace ringfuse::comm {
namespace {

bool do_launches_block() {
  const char* setting = std::getenv("CUDA_LAUNCH_BLOCKING");
  return setting != nullptr && std::string_view(setting) == "1";
}

}  // namespace

/// Shifts each message's tag into the range on which its receiver listens for this communicator.
class Communicator::TaggedTransport final : public Transport {
 public:
  TaggedTransport(Transport& whole, int own_first_tag) : own(own_first_tag), whole_(whole) {}

  std::unique_ptr<Request> send(std::span<const std::byte> bytes, int to, int tag) override {
    return whole_.send(bytes, to, first_tags.at(to) + tag);
  }
  std::unique_ptr<Request> receive(std::span<std::byte> bytes, int from, int tag) override {
    return whole_.receive(bytes, from, own + tag);
  }

  int rank() const override { return whole_.rank(); }
  int size() const override { return whole_.size(); }
  int node_leader() const override { return whole_.node_leader(); }
  void keep_alive(std::shared_ptr<void> memory) override { whole_.keep_alive(std::move(memory)); }

  std::unique_ptr<Mailbox> open_mailbox() override { refuse(); }
  std::unique_ptr<Request> broadcast(std::span<std::byte> /*bytes*/, int /*root*/) override { refuse(); }
  std::unique_ptr<Request> all_gather(std::span<const std::byte> /*own*/, std::span<std::byte> /*all*/) override {
    refuse();
  }
  std::unique_ptr<Request> duplicate(std::unique_ptr<Transport>& /*copy*/) override { refuse(); }
  void all_reduce(std::span<std::byte> /*bytes*/, DType /*type*/, ReduceOp /*op*/) override { refuse(); }

  int own;
  std::unordered_map<int, int> first_tags;  ///< By rank.

 private:
  [[noreturn]] static void refuse() { throw Error("a group's transport has only sends and receives"); }

  Transport& whole_;
};

Communicator::Communicator(Shared& shared, const BackendSetup& setup, std::uint64_t key, std::vector<int> ranks,
                           int first_tag)
    : shared_(shared),
      key_(key),
      nccl_blocks_(setup.nccl != nullptr && (setup.nccl->blocks() || do_launches_block())),
      transport_(std::make_unique<TaggedTransport>(shared.transport, first_tag)),
      backends_(*transport_, setup, std::move(ranks)) {}

Communicator::~Communicator() = default;

int Communicator::first_tag() const { return transport_->own; }
bool Communicator::is_connected() const { return !transport_->first_tags.empty(); }

void Communicator::connect(const std::vector<int>& first_tags) {
  for (std::size_t member = 0; member < first_tags.size(); ++member)
    transport_->first_tags[ranks()[member]] = first_tags[member];
}

bool Communicator::poll(std::vector<GroupOperationPtr>& over) {
  bool moved = false;
  while (!queue_.empty() && is_connected()) {
    if (!task_) {
      running_ = queue_.front();
      task_ = run(*running_);
    }
    const Progress progress = task_.poll();
    moved = moved || progress != Progress::none;
    if (progress != Progress::done) break;
    task_ = {};
    over.push_back(std::move(running_));
    queue_.pop_front();
  }
  return moved;
}

Task Communicator::run(GroupOperation& operation) {
  const Signature& signature = operation.signature;
  // So no member destroys its NCCL communicator while another still needs it.
  if (signature.collective == Collective::barrier) co_await [&] { return !poll_device(); };
  if (!operation.is_transfer()) {
    std::string error;
    co_await check_calls(backends_.host(), operation, shared_.names, error);
    if (!error.empty()) operation.error = std::make_exception_ptr(JobError(error, /*bad_input=*/true));
    if (!error.empty() || signature.collective == Collective::barrier) co_return;
  }
  if (signature.on_gpu && !stream_) {
    stream_ = shared_.gpu->make_side_stream();
    tail_ = shared_.gpu->make_event();
    co_await backends_.add_gpu(*shared_.gpu, *stream_);
  }
  Stream* const stream = signature.on_gpu ? stream_.get() : nullptr;
  if (signature.on_gpu) stream_->wait(*operation.ready);
  const std::optional<Timeline::Timestamp> start = shared_.timeline.now(stream);
  Task moving = signature.on_gpu ? run_on_gpu(operation) : backends_.host().run(operation.work);
  co_await moving;
  if (start)
    shared_.timeline.add_collective(operation.group->name, signature.collective, signature.wire_bytes(), *start,
                                    stream);
}

Task Communicator::run_on_gpu(GroupOperation& operation) {
  const ReduceOp op = operation.signature.arithmetic.op;
  Task launching =
      backends_.uses_nccl_for(op) ? launch_in_order(operation.work) : backends_.gpu(op).run(operation.work);
  co_await launching;
  stream_->record(*operation.finished);
  stream_->record(*tail_);
  device_is_busy_ = true;
}

Task Communicator::launch_in_order(const Work& work) {
  LaunchOrder& order = shared_.launch_order;
  LaunchOrder::Place place = order.propose(key_);
  std::array<std::int64_t, 2> time_and_blocking{place.first, nccl_blocks_ ? 1 : 0};
  Work latest{Collective::all_reduce, {DType::int64, DType::int64, ReduceOp::max}};
  latest.pieces.push_back({time_and_blocking.data(), time_and_blocking.data(), 2});
  co_await backends_.host().run(latest);
  place = order.settle(place, time_and_blocking[0]);
  co_await [&] { return order.is_next(place); };
  // A rank that blocks in NCCL settles no other place, so it first waits until it is every member's turn.
  if (time_and_blocking[1] != 0) co_await backends_.host().run(latest);
  co_await backends_.gpu().run(work);
  order.remove(place);
}

bool Communicator::poll_device() {
  if (!device_is_busy_) return false;
  backends_.check();
  device_is_busy_ = !tail_->done();
  return device_is_busy_;
}

}  // namespace ringfuse::comm
