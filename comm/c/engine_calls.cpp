#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <limits>
#include <memory>
#include <new>
#include <span>
#include <thread>
#include <utility>

#include <fmt/format.h>
#include <unistd.h>

#include <ringfuse/comm/buckets/bucket_plan.hpp>
#include <ringfuse/comm/c/arguments.hpp>
#include <ringfuse/comm/c/context.hpp>
#include <ringfuse/comm/c/errors.hpp>
#include <ringfuse/comm/engine/collectives.hpp>
#include <ringfuse/core/module_loader.hpp>

// The functions of ringfuse.h that need no request.

namespace c = ringfuse::comm::c;

namespace {

struct ExitHandlerArgument {
  ringfuse_engine* engine;
  pid_t process;  ///< A forked child inherits the handler, but is not a rank.
};

void close_or_abort(int status, void* argument) {
  const std::unique_ptr<ExitHandlerArgument> state(static_cast<ExitHandlerArgument*>(argument));
  if (state->process != getpid()) return;
  const int seen_by_launcher = status & 0xFF;
  if (seen_by_launcher != 0 && ringfuse_size(state->engine) > 1) {
    std::fflush(nullptr);
    // Often all ranks fail together and only one prints the reason. Give it time to do so.
    std::this_thread::sleep_for(std::chrono::seconds(2));
    ringfuse_abort(state->engine, seen_by_launcher);
  }
  try {
    if (seen_by_launcher != 0) state->engine->steps()->abandon();
    state->engine->close();  // Not through ringfuse_close: exit has destroyed this thread's error message.
  } catch (const std::exception& error) {
    ringfuse::comm::mpi::print_on_standard_error(fmt::format("error: {}", error.what()));
    ringfuse_abort(nullptr, 1);
  }
}

std::int64_t total_bytes(std::span<const std::int64_t> sizes) {
  std::int64_t total = 0;
  for (const std::int64_t bytes : sizes) {
    if (bytes < 0 || bytes > std::numeric_limits<std::int64_t>::max() - total) {
      throw ringfuse::InputError(
          fmt::format("tensor_bytes holds {}. No size may be negative, and their sum must fit in 63 bits", bytes));
    }
    total += bytes;
  }
  return total;
}

}  // namespace

const char* ringfuse_version() { return RINGFUSE_VERSION; }

const char* ringfuse_mpi_version() {
  static const std::string version = ringfuse::comm::mpi::library_version();
  return version.c_str();
}

int ringfuse_has_module(const char* name) {
  std::error_code unknown;
  return name != nullptr && exists(ringfuse::module_path(name), unknown) ? 1 : 0;
}

int ringfuse_nccl_version() { return ringfuse_has_module("nccl") * RINGFUSE_NCCL_VERSION; }

ringfuse_status ringfuse_open(const ringfuse_options* options, ringfuse_engine** engine) {
  return c::catch_errors([&] {
    c::required(engine, "engine") = nullptr;
    const auto opened = std::make_shared<ringfuse_engine>(c::with_defaults(options));
    opened->self = opened;
    *engine = opened.get();
  });
}

ringfuse_status ringfuse_close(ringfuse_engine* engine) {
  const auto owned = engine != nullptr ? std::exchange(engine->self, nullptr) : nullptr;
  return c::catch_errors([&] { c::required(engine, "engine").close(); });
}

ringfuse_status ringfuse_close_at_exit(ringfuse_engine* engine) {
  return c::catch_errors([&] {
    if (!c::required(engine, "engine").session().owns_mpi())
      throw ringfuse::InputError("the program has started MPI, and ends it before it exits. Call ringfuse_close first");
    auto state = std::make_unique<ExitHandlerArgument>(ExitHandlerArgument{engine, getpid()});
    if (on_exit(close_or_abort, state.release()) != 0) throw std::bad_alloc();
  });
}

void ringfuse_abort(ringfuse_engine* engine, int status) {
  std::fflush(nullptr);
  if (engine != nullptr) engine->session().abort(status);
  std::_Exit(status);  // The launcher then ends the other ranks.
}

int ringfuse_rank(const ringfuse_engine* engine) { return engine->session().world().rank(); }
int ringfuse_size(const ringfuse_engine* engine) { return engine->session().world().size(); }

int ringfuse_node_of(const ringfuse_engine* engine, int rank) {
  return rank >= 0 && rank < ringfuse_size(engine) ? engine->session().world().topology().node_of(rank) : -1;
}

int ringfuse_has_thread_multiple(const ringfuse_engine* engine) {
  return engine->session().is_thread_multiple() ? 1 : 0;
}

int ringfuse_owns_mpi(const ringfuse_engine* engine) { return engine->session().owns_mpi() ? 1 : 0; }

ringfuse_status ringfuse_use_gpu(ringfuse_engine* engine, int gpu) {
  return c::catch_errors([&] { c::required(engine, "engine").device(gpu); });
}

void ringfuse_extend_stall_timeout(ringfuse_engine* engine, double seconds) {
  engine->session().world().activity().allow_waits_of(seconds);
}

ringfuse_status ringfuse_add_set(ringfuse_engine* engine, const int* ranks, int count, int* set) {
  return c::catch_errors([&] {
    int& added = c::required(set, "set");
    const std::vector<int> members =
        count > 0 ? std::vector(&c::required(ranks, "ranks"), ranks + count) : std::vector<int>();
    added = c::required(engine, "engine").engine().add_process_set(members).id;
  });
}

ringfuse_status ringfuse_remove_set(ringfuse_engine* engine, int set) {
  return c::catch_errors([&] { c::required(engine, "engine").engine().remove_process_set({set}); });
}

ringfuse_status ringfuse_trace(ringfuse_engine* engine, const char* path, int marks_cycles) {
  return c::catch_errors([&] { c::required(engine, "engine").trace(path != nullptr ? path : "", marks_cycles != 0); });
}

ringfuse_status ringfuse_barrier(ringfuse_engine* engine, int set) {
  return c::catch_errors([&] {
    const auto open = c::required(engine, "engine").keep_open();
    const c::StepTracker::Wait waiting(engine->steps(), nullptr, /*is_done=*/false);
    barrier(engine->engine(), {set});
  });
}

ringfuse_status ringfuse_join(ringfuse_engine* engine, int* last_rank) {
  return c::catch_errors([&] {
    const int last = c::required(engine, "engine").engine().join();
    if (last_rank != nullptr) *last_rank = last;
  });
}

ringfuse_status ringfuse_plan_buckets(const ringfuse_bucket_options* options, const int64_t* tensor_bytes, int count,
                                      int* buckets) {
  return c::catch_errors([&] {
    const ringfuse_bucket_options given = c::with_defaults(options);
    if (count < 0) throw ringfuse::InputError(fmt::format("the count of tensors is {}. Give 0 or more", count));
    if (count == 0) return;
    const std::span sizes(&c::required(tensor_bytes, "tensor_bytes"), static_cast<std::size_t>(count));
    const std::int64_t total = total_bytes(sizes);
    ringfuse::comm::BucketOptions limits;
    limits.bucket_bytes = given.bucket_bytes != 0 ? given.bucket_bytes : ringfuse::comm::default_bucket_bytes(total);
    if (given.first_bucket_bytes != 0) limits.first_bucket_bytes = given.first_bucket_bytes;
    std::ranges::transform(assign_buckets(sizes, limits), &c::required(buckets, "buckets"),
                           [](std::size_t bucket) { return static_cast<int>(bucket); });
  });
}
