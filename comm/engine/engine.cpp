#include <algorithm>
#include <numeric>
#include <utility>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <ringfuse/comm/backoff.hpp>
#include <ringfuse/comm/engine/engine.hpp>
#include <ringfuse/comm/groups/groups.hpp>
#include <ringfuse/core/cpu/host_memory_device.hpp>

namespace ringfuse::comm {
namespace {

FusionLimits fusion_limits(const EngineOptions& options) {
  FusionLimits limits{.batch_bytes = options.fusion_bytes};
  // In a ring, an element's rounding depends on its offset, so fusion would make results depend on timing.
  if (options.algorithm == Algorithm::ring) limits.host_tensor_bytes = limits.gpu_tensor_bytes = 0;
  // The same holds for NCCL, but there each call costs as much as sending a megabyte, so fusion is worth it.
  if (options.gpu_transport != GpuTransport::mpi) limits.gpu_tensor_bytes = std::int64_t{4} << 20;
  return limits;
}

std::string describe(const Name& name, const Signature& signature) {
  return fmt::format("the {} {}", name_of(signature.collective), comm::describe(name));
}

}  // namespace

Engine::Engine(World& world, Device& device, const EngineOptions& options)
    : world_(world),
      device_(device),
      gpu_(device.kind() != "cpu" ? &device : nullptr),
      host_(std::make_unique<cpu::HostMemoryDevice>()),
      options_(options),
      negotiator_(
          {world.rank(), world.size()}, [&world](int rank) { return world.name_of(rank); }, fusion_limits(options)) {
  world.require_same({{"the device", device.kind()},
                      {"attaching a GPU after start-up", options.expects_gpu ? "yes" : "no"},
                      {"the transport", options.gpu_transport == GpuTransport::mpi ? "MPI" : "NCCL"},
                      {"--algorithm", std::string(name_of(options.algorithm))}});
  if (options.algorithm == Algorithm::window && world.topology().node_count() > 1) {
    throw JobError(fmt::format("--algorithm window needs all ranks on one node, but the job has {} nodes. Use "
                               "--algorithm hierarchical",
                               world.topology().node_count()),
                   /*bad_input=*/true);
  }
  const NcclModule* nccl = load_nccl_if_needed(options.gpu_transport, world, gpu_ != nullptr || options.expects_gpu);
  transport_ = world.duplicate_transport();
  mailbox_ = transport_->open_mailbox();
  const BackendSetup backends{
      world.topology(), nccl, options.algorithm, options.tuning, options.gpu_transport == GpuTransport::nccl_ring,
      options.fallback};
  dispatcher_.emplace(Dispatcher::Setup{*transport_, backends, device, timeline_, options.expects_gpu});
  groups_ = std::make_unique<Groups>(
      world.duplicate_transport(), backends, [&world](int rank) { return world.name_of(rank); }, timeline_,
      world.activity());
  if (gpu_ != nullptr) groups_->attach(device);
  sets_[0].resize(world.size());
  std::iota(sets_[0].begin(), sets_[0].end(), 0);
  warm_up();
  description_ = dispatcher_->description();
  world.activity().add_reporter(*this);
  thread_ = std::thread(&Engine::background_loop, this);
}

/// The first all-reduce connects and allocates. Do that now rather than during backward, when memory use peaks.
void Engine::warm_up() {
  const Activity::Scope call = world_.activity().enter_blocking_call();
  const Work work{.pieces = {{.count = 1}}};
  Task task = dispatcher_->run_bucket_with_zeros(work);
  for (const Backoff backoff; task.poll() != Progress::done;) backoff.wait();
  for (const Backoff backoff; dispatcher_->poll_device();) backoff.wait();
}

Engine::~Engine() {
  world_.activity().remove_reporter(*this);
  {
    const std::scoped_lock state_lock(state_mutex_);
    stopping_ = true;
  }
  changed_.notify_one();
  thread_.join();
  fail(std::make_exception_ptr(Error("the engine was shut down before this collective had ended")));
}

void Engine::attach(Device& gpu) {
  const std::scoped_lock progress_lock(progress_mutex_);
  check();
  if (!options_.expects_gpu || gpu_ != nullptr)
    throw Error("the engine has a GPU already, or was not set up to use one. Use one GPU for each rank");
  dispatcher_->attach(gpu);
  groups_->attach(gpu);
  timeline_.move_to(gpu);
  clock_.move_to(gpu);
  gpu_ = &gpu;
}

void Engine::log_transfer(const void* key, Collective collective, std::int64_t bytes, std::span<const int> members) {
  clock_.note_submitted(key, {std::string(name_of(collective)), bytes, std::ssize(members),
                              std::ssize(world_.topology().group_by_node(members))});
}

void Engine::log_transfer(const ScheduledBucket& bucket) {
  log_transfer(&bucket, bucket.work.collective, bucket.work.whole_wire_bytes(), members_of({}));
}

ProcessSet Engine::add_process_set(std::vector<int> ranks) {
  const int id = next_serial();
  std::ranges::sort(ranks);
  world_.require_same({{"the ranks of a new process set", fmt::format("[{}]", fmt::join(ranks, ", "))}});
  if (ranks.empty() || ranks.front() < 0 || ranks.back() >= world_.size() ||
      std::ranges::adjacent_find(ranks) != ranks.end()) {
    throw JobError(fmt::format("[{}] is not a valid process set. Name one or more of the ranks from 0 to {}, each once",
                               fmt::join(ranks, ", "), world_.size() - 1),
                   /*bad_input=*/true);
  }
  {
    const std::scoped_lock progress_lock(progress_mutex_);
    const bool is_member = std::ranges::binary_search(ranks, world_.rank());
    check();
    if (is_member) dispatcher_->add_set(id, ranks);
    std::unique_lock state_lock(state_mutex_);
    if (is_member) sets_[id] = ranks;
    negotiator_.add_set(id, std::move(ranks));
    wake_thread(state_lock);
  }
  world_.barrier();  // Non-members forward the set's submissions, so all ranks must know the set before it is used.
  return {id};
}

void Engine::remove_process_set(ProcessSet set) {
  world_.require_same({{"the process set to remove", fmt::to_string(set.id)}});
  world_.run_and_sync_errors([&] {
    if (set.id == 0) throw Error("the set of all ranks cannot be removed");
    const std::scoped_lock state_lock(state_mutex_);
    for (const auto& [name, operation] : operations_) {
      if (name.set == set.id) throw Error(fmt::format("{} is in flight. Wait for it first", describe(name)));
    }
  });
  progress_until([this] { return !device_is_busy_; });
  world_.barrier();
  const std::scoped_lock progress_lock(progress_mutex_);
  dispatcher_->remove_set(set.id);
  const std::scoped_lock state_lock(state_mutex_);
  sets_.erase(set.id);
  negotiator_.remove_set(set.id);
}

const std::vector<int>& Engine::members_of(ProcessSet set) {
  const std::scoped_lock state_lock(state_mutex_);
  const auto found = sets_.find(set.id);
  if (found != sets_.end()) return found->second;
  throw InputError(fmt::format("{} is not in process set {}, or that set was removed. Use a set only on its members",
                               world_.name_of(world_.rank()), set.id));
}

void Engine::submit(std::shared_ptr<Operation> operation) {
  std::unique_lock state_lock(state_mutex_);
  if (failure_) std::rethrow_exception(failure_);
  const Name& name = operation->name;
  if (negotiator_.sequencer().is_joining()) {
    throw InputError(fmt::format("{} was submitted during a join. Submit it before or after", describe(name)));
  }
  if (!operations_.try_emplace(name, operation).second) {
    throw InputError(
        fmt::format("{} is in flight already. Wait for it, or give this one another name", describe(name)));
  }
  negotiator_.submit(name, operation->signature, operation->argument_error);
  world_.activity().note_progress();
  needs_negotiation_ = true;
  wake_thread(state_lock);
}

void Engine::wait(const Operation& operation) {
  if (operation.has_ended) return;
  progress_until([&] { return operation.has_ended.load(); }, &operation.name);
  if (!operation.has_ended) check();
}

int Engine::join() { return join(/*shuts_down=*/false); }

void Engine::leave() {
  const Activity::Scope long_phase = world_.activity().enter_long_phase("shutdown");
  groups_->leave();
  // If the other ranks call `join`, that join ends with this rank counted in and they may continue. So join again.
  for (bool is_leaving = true; is_leaving;) {
    join(/*shuts_down=*/true);
    const std::scoped_lock state_lock(state_mutex_);
    is_leaving = negotiator_.sequencer().is_leaving();
  }
  progress_until([this] { return !groups_->has_operations() && !groups_->device_is_busy(); });
  check();
}

int Engine::join(bool shuts_down) {
  {
    const std::scoped_lock state_lock(state_mutex_);
    if (is_mid_step()) {
      throw Error("join was called between backward and the optimizer's step. Finish the step first");
    }
    if (schedule_ != nullptr && !schedule_->join_error.empty()) throw Error(schedule_->join_error);
    last_to_join_ = -1;
    negotiator_.join(shuts_down);
    needs_negotiation_ = true;
  }
  progress_until([this] { return last_to_join_ >= 0; });
  check();
  return last_to_join_;
}

void Engine::check() {
  if (!has_failed_) return;
  const std::scoped_lock state_lock(state_mutex_);
  std::rethrow_exception(failure_);
}

bool Engine::register_buckets(const BucketSchedule& schedule) {
  const std::vector<char> taken = world_.all_gather<char>(schedule_ != nullptr ? 1 : 0);
  if (std::ranges::count(taken, 1) > 0) return false;
  const std::scoped_lock state_lock(state_mutex_);
  schedule_ = &schedule;
  schedule_start_ = negotiator_.sequencer().ready();
  return true;
}

void Engine::unregister_buckets() {
  const std::scoped_lock progress_lock(progress_mutex_);
  std::unique_lock state_lock(state_mutex_);
  const bool is_unfinished = is_mid_step() || (current_ && current_->kind == ScheduledOp::Kind::bucket);
  state_lock.unlock();
  if (is_unfinished)
    fail(std::make_exception_ptr(Error("the gradient exchange was destroyed in the middle of a step")));
  state_lock.lock();
  schedule_ = nullptr;
}

void Engine::mark_buckets_ready(std::size_t buckets, bool wakes) {
  std::unique_lock state_lock(state_mutex_);
  negotiator_.set_ready(negotiator_.sequencer().ready() + static_cast<std::int64_t>(buckets));
  needs_negotiation_ = true;
  if (wakes) wake_thread(state_lock);
}

void Engine::wait_for_buckets(std::int64_t buckets) {
  if (!have_buckets_run(buckets)) progress_until([&] { return have_buckets_run(buckets); });
  check();
}

void Engine::finish_buckets(std::size_t buckets) {
  std::unique_lock state_lock(state_mutex_);
  const std::int64_t end = negotiator_.sequencer().ready() + static_cast<std::int64_t>(buckets);
  negotiator_.set_ready(end);
  state_lock.unlock();
  progress_until([&] { return buckets_run_ >= end; });
  check();
  device_.compute_stream().wait(dispatcher_->tail());
}

bool Engine::is_mid_step() const {
  if (schedule_ == nullptr) return false;
  if (schedule_->is_queue) return buckets_run_ < negotiator_.sequencer().ready();
  return (negotiator_.sequencer().ready() - schedule_start_) % std::ssize(schedule_->buckets) != 0;
}

const BucketSchedule::Bucket& Engine::bucket(std::int64_t number) const {
  return schedule_->buckets[(number - schedule_start_) % std::ssize(schedule_->buckets)];
}

std::optional<Awaited> Engine::awaited() {
  const std::scoped_lock state_lock(state_mutex_);
  if (failure_) return std::nullopt;
  const bool runs_bucket = current_ && current_->kind == ScheduledOp::Kind::bucket;
  const std::optional<std::int64_t> number = runs_bucket ? current_->number : bucket_on_device_;
  if (number && schedule_ != nullptr && *number >= schedule_start_) {
    return Awaited{Awaited::Kind::bucket, *number, {}, bucket(*number).description};
  }
  const Sequencer& sequencer = negotiator_.sequencer();
  if (!sequencer.undecided().empty()) {
    const Submission& first = sequencer.undecided().begin()->second;
    return Awaited{Awaited::Kind::name, first.name.set, first.name.text, describe(first.name, first.signature)};
  }
  if (!operations_.empty()) {
    const Operation& first = *(current_ && !running_.empty() ? running_[0] : operations_.begin()->second);
    return Awaited{.description = describe(first.name, first.signature)};
  }
  if (std::optional<Awaited> of_group = groups_->awaited()) return of_group;
  if (sequencer.is_joining())
    return Awaited{Awaited::Kind::join, 0, {}, sequencer.is_leaving() ? "the shutdown" : "the join"};
  return current_ || device_is_busy_ ? std::optional(Awaited{.description = "a collective"}) : std::nullopt;
}

std::optional<std::string> Engine::find_missing(const Awaited& awaited) {
  if (awaited.kind == Awaited::Kind::members)
    return std::ranges::count(awaited.ranks, world_.rank()) > 0 ? std::optional(awaited.name) : std::nullopt;
  const std::scoped_lock state_lock(state_mutex_);
  const Sequencer& sequencer = negotiator_.sequencer();
  if (awaited.kind == Awaited::Kind::name ? sequencer.has_joined() : sequencer.is_joining()) return std::nullopt;
  if (awaited.kind == Awaited::Kind::bucket) {
    if (sequencer.ready() > awaited.number) return std::nullopt;
    return schedule_ != nullptr && schedule_->missing ? schedule_->missing() : awaited.description;
  }
  const Name name{static_cast<int>(awaited.number), awaited.name};
  const bool is_done = awaited.kind == Awaited::Kind::name && (!sets_.contains(name.set) || operations_.contains(name));
  return is_done ? std::nullopt : std::optional(awaited.description);
}

}  // namespace ringfuse::comm
