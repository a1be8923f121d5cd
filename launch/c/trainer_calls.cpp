#include <atomic>
#include <cctype>
#include <new>
#include <thread>

#include <fmt/format.h>

#include <ringfuse/comm/c/arguments.hpp>
#include <ringfuse/core/io/utf8.hpp>
#include <ringfuse/launch/c/array_layout.hpp>
#include <ringfuse/launch/train/program_session.hpp>

// The functions of trainer.h.

namespace launch = ringfuse::launch;
using ringfuse::InputError;
using ringfuse::comm::c::required;
using ringfuse::comm::c::with_defaults;

// NOLINTNEXTLINE(readability-identifier-naming)
struct ringfuse_trainer {
  launch::c::ArrayLayout layout;
  std::optional<launch::ProgramSession> session;
  std::unique_lock<std::timed_mutex> mpi_lock;  ///< After the session, whose threads it would keep from ending.
  std::atomic<std::thread::id> lock_holder;

  bool is_locked_here() const { return lock_holder == std::this_thread::get_id(); }

  void lock() {
    mpi_lock = session->lock_mpi();
    lock_holder = std::this_thread::get_id();
  }

  void unlock() {
    lock_holder = std::thread::id();
    const std::unique_lock released = std::move(mpi_lock);
  }
};

namespace {

std::string& last_trainer_error() {
  thread_local std::string message;
  return message;
}

/// No exception may reach a C caller.
ringfuse_status status_of(const std::function<void()>& work) noexcept {
  const auto record = [](const char* message, ringfuse_status status) {
    last_trainer_error() = ringfuse::io::printable(message);
    return status;
  };
  try {
    launch::serve_program(work);
    return RINGFUSE_OK;
  } catch (const InputError& error) {
    return record(error.what(), RINGFUSE_REFUSED);
  } catch (const std::bad_alloc&) {
    return record("out of memory", RINGFUSE_FAILED);
  } catch (const std::exception& error) {
    return record(error.what(), RINGFUSE_FAILED);
  }
}

ringfuse_trainer& existing(ringfuse_trainer* trainer) {
  if (trainer == nullptr) throw InputError("there is no trainer. Create it first, and do not use it once it is freed");
  return *trainer;
}

/// A collective would wait for ever for the lock that its own thread holds. So would a prediction on a GPU, which is
/// queued behind the latest step's all-reduce.
ringfuse_status status_without_lock(ringfuse_trainer* trainer, const std::function<void(launch::ProgramRun&)>& work) {
  const bool was_locked = trainer != nullptr && trainer->is_locked_here();
  if (was_locked) trainer->unlock();
  const ringfuse_status status = status_of([&] { work(existing(trainer).session->run()); });
  if (was_locked) trainer->lock();
  return status;
}

/// Splits at spaces, but for those within quotes.
std::vector<std::string> split_flags(std::string_view text) {
  std::vector<std::string> words;
  bool is_in_word = false;
  char quote = 0;
  for (const char letter : text) {
    const bool separates = quote == 0 && std::isspace(static_cast<unsigned char>(letter)) != 0;
    if (!separates && !is_in_word) words.emplace_back();
    is_in_word = !separates;
    if (quote != 0 ? letter == quote : letter == '\'' || letter == '"') {
      quote = quote == 0 ? letter : '\0';
    } else if (is_in_word) {
      words.back() += letter;
    }
  }
  if (quote != 0) throw InputError(fmt::format("the flags open a quote ({}) that never closes. Close it", quote));
  return words;
}

std::vector<std::string> flags_of(const ringfuse_trainer_options& options) {
  std::vector<std::string> flags = split_flags(options.flags != nullptr ? options.flags : "");
  if (options.argument_count < 0)
    throw InputError(fmt::format("argument_count is {}. Give 0 or more", options.argument_count));
  for (int place = 0; place < options.argument_count; ++place) {
    if (options.arguments == nullptr || options.arguments[place] == nullptr)
      throw InputError(fmt::format("argument_count is {}, but argument {} is null", options.argument_count, place));
    flags.emplace_back(options.arguments[place]);
  }
  return flags;
}

}  // namespace

const char* ringfuse_trainer_error() { return last_trainer_error().c_str(); }

ringfuse_status ringfuse_trainer_create(int communicator, const ringfuse_trainer_options* options,
                                        ringfuse_trainer** trainer) {
  return status_of([&] {
    if (trainer != nullptr) *trainer = nullptr;
    auto created = std::make_unique<ringfuse_trainer>();
    const bool is_readable = options != nullptr && options->size >= sizeof options->size;
    created->session.emplace(communicator, is_readable && with_defaults(options).program_takes_lock != 0, [&] {
      required(trainer, "trainer");
      const ringfuse_trainer_options given = with_defaults(&required(options, "options"));
      created->layout = launch::c::ArrayLayout(given);
      return launch::TrainerRequest{{}, created->layout.form(), flags_of(given), created->layout.input_shape()};
    });
    *trainer = created.release();
  });
}

ringfuse_status ringfuse_trainer_step(ringfuse_trainer* trainer, const ringfuse_buffer* inputs,
                                      const ringfuse_buffer* targets) {
  return status_without_lock(trainer, [&](launch::ProgramRun& /*run*/) {
    trainer->session->step([&] { return trainer->layout.samples(inputs, targets); });
  });
}

int64_t ringfuse_trainer_steps(ringfuse_trainer* trainer) {
  std::int64_t steps = -1;
  status_of([&] { steps = existing(trainer).session->run().steps(); });
  return steps;
}

ringfuse_status ringfuse_trainer_result(ringfuse_trainer* trainer, ringfuse_step_result* result) {
  return status_without_lock(trainer, [&](launch::ProgramRun& run) {
    run.check_on_all_ranks([&] { with_defaults(&required(result, "result")); });
    const ringfuse::optim::StepReport last = run.result();
    const ringfuse_step_result whole{result->size, last.step,          last.skipped_so_far,
                                     last.loss,    last.gradient_norm, last.loss_scale};
    std::memcpy(result, &whole, std::min(whole.size, sizeof whole));
  });
}

ringfuse_status ringfuse_trainer_predict(ringfuse_trainer* trainer, const ringfuse_buffer* inputs,
                                         const ringfuse_buffer* outputs) {
  return status_without_lock(trainer, [&](launch::ProgramRun& run) {
    launch::HostArray to;
    const auto describe = [&] {
      launch::HostArray from = trainer->layout.inputs(inputs);
      to = trainer->layout.outputs(outputs, from);
      return from;
    };
    run.predict(describe, [&](std::int64_t values) {
      if (values == ringfuse::element_count(to.shape)) return to;
      throw ringfuse::Error(
          fmt::format("the model gives {} values for outputs of {}", values, ringfuse::to_string(to.shape)));
    });
  });
}

ringfuse_status ringfuse_trainer_save(ringfuse_trainer* trainer, const char* path) {
  return status_without_lock(trainer, [&](launch::ProgramRun& run) {
    run.check_on_all_ranks([&] { required(path, "path"); });
    run.save(path);
  });
}

ringfuse_status ringfuse_trainer_checkpoint(ringfuse_trainer* trainer) {
  return status_without_lock(trainer, [](launch::ProgramRun& run) { run.checkpoint(); });
}

ringfuse_status ringfuse_trainer_lock_mpi(ringfuse_trainer* trainer) {
  return status_of([&] {
    if (existing(trainer).is_locked_here()) throw InputError("this thread holds the MPI lock already. Unlock it first");
    trainer->lock();
  });
}

ringfuse_status ringfuse_trainer_unlock_mpi(ringfuse_trainer* trainer) {
  return status_of([&] {
    if (!existing(trainer).is_locked_here()) throw InputError("this thread does not hold the MPI lock. Lock it first");
    trainer->unlock();
  });
}

ringfuse_status ringfuse_trainer_finish(ringfuse_trainer* trainer) {
  return status_without_lock(trainer, [&](launch::ProgramRun& /*run*/) { trainer->session->finish(); });
}

void ringfuse_trainer_destroy(ringfuse_trainer* trainer) { delete trainer; }
