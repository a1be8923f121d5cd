#include <algorithm>
#include <chrono>
#include <deque>
#include <memory>
#include <random>
#include <thread>
#include <vector>

#include "emulator/machine.hpp"

// A stream is a queue, which moves only inside calls: that is as much as CUDA promises a program that never waits.

namespace emulator {

struct Queue;

/// The place in a stream at which an event was recorded.
struct Mark {
  std::shared_ptr<Queue> queue;
  std::size_t position = 0;
};

struct Queue {
  struct Entry {
    std::function<bool()> work;  ///< Empty for a wait.
    Mark awaited;
  };

  int gpu = 0;
  std::string name;
  std::deque<Entry> entries;
  std::size_t done = 0;
};

}  // namespace emulator

// NOLINTBEGIN(readability-identifier-naming): CUDA's names.
struct CUstream_st {
  std::shared_ptr<emulator::Queue> queue;
};

struct CUevent_st {
  std::string name;
  emulator::Mark mark;
  int queries = 0;
  std::shared_ptr<std::chrono::steady_clock::time_point> time;  ///< Null unless it is timed.
};
// NOLINTEND(readability-identifier-naming)

namespace emulator {
namespace {

std::vector<std::shared_ptr<Queue>> queues;
int objects = 0;

Mark end_of(const std::shared_ptr<Queue>& queue) { return {queue, queue->done + queue->entries.size()}; }
bool is_reached(const Mark& mark) { return !mark.queue || mark.queue->done >= mark.position; }

bool run_next(Queue& queue) {
  if (queue.entries.empty()) return false;
  const Queue::Entry& next = queue.entries.front();
  if (!is_reached(next.awaited) || (next.work && !next.work())) return false;
  queue.entries.pop_front();
  ++queue.done;
  return true;
}

/// Runs the work that the schedule lets the device do while nobody waits for it.
void run_by_schedule() {
  static const std::string schedule = setting("RINGFUSE_EMULATOR_SCHEDULE", "late");
  if (schedule == "late") return;
  if (schedule == "eager") {
    while (std::ranges::any_of(queues, [](const auto& queue) { return run_next(*queue); })) {
    }
    return;
  }
  static std::minstd_rand random(std::stoul(schedule));
  // Mostly nothing, so that work piles up; then one stream races ahead.
  if (random() % 8 != 0) return;
  Queue& chosen = *queues[random() % queues.size()];
  for (auto burst = random() % 64; burst > 0 && run_next(chosen);) --burst;
}

/// Runs what the mark depends on and nothing else. Returns false if that is held up by another rank.
bool run_towards(const Mark& mark) {
  while (!is_reached(mark)) {
    const Mark awaited = mark.queue->entries.front().awaited;
    if (!run_towards(awaited) || !run_next(*mark.queue)) return false;
  }
  return true;
}

void wait_for(const Mark& mark) {
  while (!run_towards(mark)) {
    big_lock().unlock();
    std::this_thread::sleep_for(std::chrono::microseconds(100));
    big_lock().lock();
  }
}

void add(cudaStream_t stream, Queue::Entry entry) {
  require(stream != nullptr, "the default stream is in use");
  require(stream->queue->gpu == current_gpu(), "the stream is not of this thread's current device");
  stream->queue->entries.push_back(std::move(entry));
  run_by_schedule();
}

}  // namespace

void enqueue(cudaStream_t stream, std::function<bool()> work) { add(stream, {std::move(work), {}}); }

void compute(cudaStream_t stream, std::function<void()> work) {
  enqueue(stream, [work = std::move(work)] {
    if (is_dry()) return true;
    const DeviceAccess access;
    work();
    return true;
  });
}

std::string name_of(cudaStream_t stream) { return stream != nullptr ? stream->queue->name : "default"; }
void drain(cudaStream_t stream) { wait_for(end_of(stream->queue)); }

void drain_all() {
  for (const auto& queue : std::vector(queues)) wait_for(end_of(queue));
}

}  // namespace emulator

using namespace emulator;  // NOLINT(google-build-using-namespace): these functions must be global.

extern "C" {

cudaError_t cudaDeviceGetStreamPriorityRange(int* least, int* greatest) {
  *least = 0;
  *greatest = -5;
  return cudaSuccess;
}

cudaError_t cudaStreamCreateWithPriority(cudaStream_t* stream, unsigned flags, int priority) {
  const Call call("cudaStreamCreate");
  require(flags == cudaStreamNonBlocking, "a stream that waits for the default stream");
  const std::string name = (priority < 0 ? "high" : "normal") + std::to_string(++objects);
  *stream = new CUstream_st{queues.emplace_back(std::make_shared<Queue>(Queue{current_gpu(), name}))};
  return cudaSuccess;
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  const Call call("cudaStreamDestroy", name_of(stream));
  drain(stream);
  std::erase(queues, stream->queue);
  delete stream;
  return cudaSuccess;
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  const Call call("cudaStreamSynchronize", name_of(stream));
  drain(stream);
  return cudaSuccess;
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags) {
  const Call call("cudaEventCreate");
  *event = new CUevent_st{"event" + std::to_string(++objects)};
  if ((flags & cudaEventDisableTiming) == 0) (*event)->time = std::make_shared<std::chrono::steady_clock::time_point>();
  return cudaSuccess;
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  const Call call("cudaEventDestroy");
  delete event;
  return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  const Call call("cudaEventRecord", event->name);
  add(stream, {[time = event->time] {
        if (time) *time = std::chrono::steady_clock::now();
        return true;
      }});
  event->mark = end_of(stream->queue);
  event->queries = 0;
  return cudaSuccess;
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned /*flags*/) {
  const Call call("cudaStreamWaitEvent", event->name);
  require(event->mark.queue != nullptr,
          "a stream waits for an event that was never recorded, which is to wait for nothing");
  add(stream, {{}, event->mark});
  return cudaSuccess;
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  const Call call("cudaEventSynchronize", event->name);
  wait_for(Mark(event->mark));
  return cudaSuccess;
}

cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t end) {
  const Call call("cudaEventElapsedTime", end->name);
  for (const CUevent_st* event : {start, end}) {
    require(event->time && event->mark.queue, "an event's time is read, but it is not timed or was never recorded");
    require(is_reached(event->mark), "an event's time is read before the stream is known to have reached it");
  }
  *milliseconds = std::chrono::duration<float, std::milli>(*end->time - *start->time).count();
  return cudaSuccess;
}

/// Polling gets there in the end, which is also what moves a collective on while this rank waits in MPI.
cudaError_t cudaEventQuery(cudaEvent_t event) {
  const Call call("cudaEventQuery", event->name);
  run_by_schedule();
  return (++event->queries > 2 ? run_towards(event->mark) : is_reached(event->mark)) ? cudaSuccess : cudaErrorNotReady;
}

}  // extern "C"
