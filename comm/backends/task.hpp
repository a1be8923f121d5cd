#pragma once

#include <concepts>
#include <coroutine>
#include <cstdint>
#include <exception>
#include <memory>
#include <utility>
#include <vector>

#include <ringfuse/comm/transport.hpp>

namespace ringfuse::comm {

enum class Progress : std::uint8_t { none, some, done };

/// A collective algorithm in flight: a coroutine that never blocks, and that any thread may advance with `poll`. It can
/// `co_await` another task, a request (or null), a predicate, or a vector of tasks, which then run interleaved.
/// Destroying a task abandons it.
///
/// Pass only named variables to an awaited call, and let an awaited lambda capture by reference: GCC before 13 destroys
/// other temporaries twice.
class [[nodiscard]] Task {
 public:
  struct promise_type {  // NOLINT(readability-identifier-naming): the language's name.
    Task get_return_object() { return Task(std::coroutine_handle<promise_type>::from_promise(*this)); }
    static std::suspend_always initial_suspend() noexcept { return {}; }
    static std::suspend_always final_suspend() noexcept { return {}; }
    void return_void() {}
    void unhandled_exception() { error = std::current_exception(); }

    template <class Awaitable>
    std::suspend_always await_transform(Awaitable&& what) {
      awaited = &what;
      poll_awaited = [](void* address) {
        return poll_once(*static_cast<std::remove_reference_t<Awaitable>*>(address));
      };
      return {};
    }

    void* awaited = nullptr;
    Progress (*poll_awaited)(void*) = [](void* /*nothing*/) { return Progress::done; };
    std::exception_ptr error;
  };

  Task() = default;
  Task(Task&& other) noexcept : coroutine_(std::exchange(other.coroutine_, nullptr)) {}
  Task& operator=(Task other) noexcept {
    std::swap(coroutine_, other.coroutine_);
    return *this;
  }
  ~Task() {
    if (coroutine_) coroutine_.destroy();
  }

  explicit operator bool() const { return static_cast<bool>(coroutine_); }

  /// Runs the coroutine until it has to wait, and rethrows its exception.
  Progress poll() {
    promise_type& promise = coroutine_.promise();
    for (bool moved = false; !coroutine_.done(); moved = true) {
      const Progress awaited = promise.poll_awaited(promise.awaited);
      if (awaited != Progress::done) return moved ? Progress::some : awaited;
      coroutine_.resume();
    }
    if (promise.error) std::rethrow_exception(promise.error);
    return Progress::done;
  }

 private:
  explicit Task(std::coroutine_handle<promise_type> coroutine) : coroutine_(coroutine) {}

  static Progress poll_once(Task& task) { return task.poll(); }
  static Progress poll_once(std::predicate auto& condition) { return condition() ? Progress::done : Progress::none; }
  static Progress poll_once(std::unique_ptr<Request>& request) {
    return !request || request->done() ? Progress::done : Progress::none;
  }

  static Progress poll_once(std::vector<Task>& tasks) {
    bool moved = false;
    for (auto task = tasks.begin(); task != tasks.end();) {
      const Progress progress = task->poll();
      moved = moved || progress != Progress::none;
      task = progress == Progress::done ? tasks.erase(task) : task + 1;
    }
    if (tasks.empty()) return Progress::done;
    return moved ? Progress::some : Progress::none;
  }

  std::coroutine_handle<promise_type> coroutine_;
};

}  // namespace ringfuse::comm
