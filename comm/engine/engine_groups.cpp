#include <utility>

#include <fmt/format.h>

#include <ringfuse/comm/engine/engine.hpp>
#include <ringfuse/comm/groups/groups.hpp>

// The Engine's calls for groups. Groups does the work, in the engine's progress loop.

namespace ringfuse::comm {

std::shared_ptr<const Group> Engine::open_group(std::string name, std::vector<int> ranks) {
  std::shared_ptr<const Group> group = groups_->open(std::move(name), std::move(ranks));
  std::unique_lock state_lock(state_mutex_);
  wake_thread(state_lock);
  return group;
}

void Engine::close_group(std::shared_ptr<const Group> group) {
  groups_->close(std::move(group));
  std::unique_lock state_lock(state_mutex_);
  wake_thread(state_lock);
}

void Engine::submit(GroupOperationPtr operation, void* stream, bool wakes) {
  if (operation->signature.on_gpu) {
    Device* const gpu = gpu_;
    if (gpu == nullptr) throw InputError("the tensor is on a GPU, but the engine has none. Make it for that GPU");
    operation->ready = gpu->make_event();
    operation->finished = gpu->make_event();
    operation->ready->record_on_external(stream);
  }
  if (clock_.logs_transfers()) {
    if (operation->signature.on_gpu) gpu_.load()->compute_stream().wait_for_external(stream);
    const Collective collective = operation->signature.collective;
    const bool has_work = !operation->is_transfer() && collective != Collective::barrier;
    log_transfer(operation.get(), collective,
                 has_work ? operation->work.whole_wire_bytes() : operation->signature.wire_bytes(),
                 operation->group->ranks);
  }
  const bool is_eager = operation->is_eager();
  const bool sends = operation->signature.collective == Collective::send;
  groups_->submit(std::move(operation));
  // Waking the thread would take longer than a small message does. Its sender does not wait for the receive.
  if (!wakes || (is_eager && !sends)) return;
  if (is_eager) {
    std::unique_lock progress_lock(progress_mutex_, std::try_to_lock);
    if (progress_lock) advance_locked();
  }
  std::unique_lock state_lock(state_mutex_);
  wake_thread(state_lock);
}

void Engine::wait(const GroupOperation& operation, std::chrono::duration<double> timeout) {
  using Clock = std::chrono::steady_clock;
  Clock::time_point start = Clock::now();
  if (!operation.has_ended) progress_until([&] { return operation.has_ended || Clock::now() - start >= timeout; });
  if (!operation.has_ended) {
    std::unique_lock progress_lock(progress_mutex_);
    check();
    groups_->ask_members();
    progress_lock.unlock();
    start = Clock::now();
    progress_until([&] {
      return operation.has_ended || groups_->has_all_statuses() || Clock::now() - start > MemberStatuses::answer_time;
    });
    progress_lock.lock();
    if (!operation.has_ended) {
      throw TimeoutError(fmt::format("the timeout of {:g} s has passed in the wait for {}: {}", timeout.count(),
                                     describe(operation), groups_->explain_delay(operation)));
    }
  }
  if (operation.error) std::rethrow_exception(operation.error);
  check();
}

}  // namespace ringfuse::comm
