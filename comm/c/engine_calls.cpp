#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <new>
#include <thread>
#include <utility>

#include <fmt/format.h>
#include <unistd.h>

#include <ringfuse/comm/c/boundary.hpp>
#include <ringfuse/comm/c/job.hpp>
#include <ringfuse/comm/engine/collectives.hpp>
#include <ringfuse/core/module_loader.hpp>

// The functions of ringfuse.h that need no request.

namespace c = ringfuse::comm::c;

namespace {

struct Exiting {
  ringfuse_engine* engine;
  pid_t process;  ///< A forked child inherits the handler, but is no rank.
};

void end_job(int status, void* argument) {
  const std::unique_ptr<Exiting> exiting(static_cast<Exiting*>(argument));
  if (exiting->process != getpid()) return;
  const int seen_by_launcher = status & 0xFF;
  if (seen_by_launcher != 0 && ringfuse_size(exiting->engine) > 1) {
    std::fflush(nullptr);
    // Often all ranks give up together and only one says why. That one needs time to get there.
    std::this_thread::sleep_for(std::chrono::seconds(2));
    ringfuse_abort(exiting->engine, seen_by_launcher);
  }
  try {
    exiting->engine->close();  // Not through ringfuse_close: exit has destroyed this thread's error message.
  } catch (const std::exception& error) {
    ringfuse::comm::mpi::print_on_standard_error(fmt::format("error: {}", error.what()));
    ringfuse_abort(nullptr, 1);
  }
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
  return c::guarded([&] {
    c::required(engine, "engine") = nullptr;
    const auto opened = std::make_shared<ringfuse_engine>(c::with_defaults(options));
    opened->self = opened;
    *engine = opened.get();
  });
}

ringfuse_status ringfuse_close(ringfuse_engine* engine) {
  const auto owned = engine != nullptr ? std::exchange(engine->self, nullptr) : nullptr;
  return c::guarded([&] { c::required(engine, "engine").close(); });
}

ringfuse_status ringfuse_close_at_exit(ringfuse_engine* engine) {
  return c::guarded([&] {
    if (!c::required(engine, "engine").session().owns_mpi())
      throw ringfuse::InputError("the program has started MPI, and ends it before it exits. Call ringfuse_close first");
    auto exiting = std::make_unique<Exiting>(Exiting{engine, getpid()});
    if (on_exit(end_job, exiting.release()) != 0) throw std::bad_alloc();
  });
}

void ringfuse_abort(ringfuse_engine* engine, int status) {
  std::fflush(nullptr);
  if (engine != nullptr) engine->session().abort(status);
  std::_Exit(status);  // A launcher ends the others when it sees that.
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
  return c::guarded([&] { c::required(engine, "engine").device(gpu); });
}

ringfuse_status ringfuse_add_set(ringfuse_engine* engine, const int* ranks, int count, int* set) {
  return c::guarded([&] {
    int& added = c::required(set, "set");
    const std::vector<int> members =
        count > 0 ? std::vector(&c::required(ranks, "ranks"), ranks + count) : std::vector<int>();
    added = c::required(engine, "engine").engine().add_process_set(members).id;
  });
}

ringfuse_status ringfuse_remove_set(ringfuse_engine* engine, int set) {
  return c::guarded([&] { c::required(engine, "engine").engine().remove_process_set({set}); });
}

ringfuse_status ringfuse_trace(ringfuse_engine* engine, const char* path, int marks_cycles) {
  return c::guarded([&] { c::required(engine, "engine").trace(path != nullptr ? path : "", marks_cycles != 0); });
}

ringfuse_status ringfuse_barrier(ringfuse_engine* engine, int set) {
  return c::guarded([&] {
    const auto open = c::required(engine, "engine").keep_open();
    barrier(engine->engine(), {set});
  });
}

ringfuse_status ringfuse_join(ringfuse_engine* engine, int* last_rank) {
  return c::guarded([&] {
    const int last = c::required(engine, "engine").engine().join();
    if (last_rank != nullptr) *last_rank = last;
  });
}
