#include <algorithm>
#include <chrono>
#include <csignal>
#include <span>
#include <thread>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <ringfuse/comm/backends/mpi/launcher_mismatch.hpp>
#include <ringfuse/comm/backends/mpi/session.hpp>
#include <ringfuse/comm/backends/nccl/module.hpp>
#include <ringfuse/comm/recording/study_run.hpp>
#include <ringfuse/comm/watchdog/storage_watch.hpp>
#include <ringfuse/core/cpu/device.hpp>
#include <ringfuse/core/cuda/modules.hpp>
#include <ringfuse/core/io/text.hpp>
#include <ringfuse/core/machine.hpp>
#include <ringfuse/core/module_loader.hpp>
#include <ringfuse/core/version.hpp>
#include <ringfuse/launch/cli/commands.hpp>
#include <ringfuse/launch/cli/help.hpp>
#include <ringfuse/launch/command.hpp>
#include <ringfuse/launch/output/terminal.hpp>
#include <ringfuse/launch/tools/bench/commands.hpp>
#include <ringfuse/launch/tools/doctor/doctor.hpp>
#include <ringfuse/launch/tools/estimate.hpp>
#include <ringfuse/launch/tools/generate.hpp>
#include <ringfuse/launch/tools/report/report.hpp>
#include <ringfuse/launch/tools/run/run.hpp>
#include <ringfuse/launch/tools/scale.hpp>
#include <ringfuse/launch/tools/tokenize.hpp>
#include <ringfuse/launch/train/stop_signals.hpp>
#include <ringfuse/launch/train/train.hpp>

namespace ringfuse::launch {
namespace {

using Arguments = std::span<const std::string>;

/// Takes the command's one or two words off the front.
std::optional<Command> take_command(Arguments& arguments) {
  const std::size_t words =
      std::min<std::size_t>(arguments.size(), !arguments.empty() && arguments[0] == "bench" ? 2 : 1);
  const std::string name = fmt::format("{}", fmt::join(arguments.first(words), " "));
  const auto* command = std::ranges::find(all_commands, name, [](Command each) { return name_of(each); });
  if (command == all_commands.end()) return std::nullopt;
  arguments = arguments.subspan(words);
  return *command;
}

std::string gpu_modules() {
  std::string names;
  for (const std::string_view name : {cuda::RuntimeModule::name, cuda::GemmModule::name, cuda::ConvolutionModule::name,
                                      cuda::AttentionModule::name, comm::NcclModule::name}) {
    if (std::filesystem::exists(module_path(name))) names.append(names.empty() ? "" : ", ").append(name);
  }
  return names.empty() ? "none" : names;
}

/// The answer to --help or --version; empty if neither was asked for. These need no MPI, so they work on any login
/// node.
std::string help_or_version(const std::vector<std::string>& arguments, const Registry& registry) {
  const auto end = std::ranges::find(arguments, "--");  // What follows is the command of a study.
  const auto has = [&](std::string_view word) { return std::find(arguments.begin(), end, word) != end; };
  if (has("--version")) {
    return fmt::format("ringfuse {}\nCPU: {}, {}\nGPU modules: {}\nMPI: {}", version(), name_of(cpu::best_simd()),
                       cpu::onednn_version(), gpu_modules(), comm::mpi::library_version());
  }
  const bool help_first = !arguments.empty() && arguments[0] == "help";
  if (!help_first && !has("--help") && !has("-h")) return {};
  Arguments rest = Arguments(arguments).subspan(help_first ? 1 : 0);
  if (!rest.empty() && rest[0] == "scale") return scale_help(registry);
  if (!rest.empty() && rest[0] == "report") return report_help();
  const std::optional<Command> command = take_command(rest);
  return command ? help_for(*command, registry) : overview(registry);
}

/// The deadline for storage calls without MPI: on a config file, which is read before the flags are known, or a report.
comm::StorageWatch::Options watch_without_mpi(Arguments arguments) {
  const auto flag = std::ranges::find(arguments, "--stall-timeout");
  const std::optional<double> given = arguments.end() - flag > 1 ? io::to_number(flag[1]) : std::nullopt;
  return {.timeout = given.value_or(comm::mpi::SessionOptions().stall_timeout),
          .delay = comm::mpi::launcher_rank().value_or(0) == 0 ? 0.0 : 3.0,
          .warn = print_warning,
          .end = print_error};
}

/// The parsed command line. It is parsed before MPI starts, since the watchdog needs its flags from then on. An error
/// is kept until MPI lets a single rank report it.
struct Invocation {
  Invocation(Arguments arguments, const Registry& registry) {
    try {
      const std::string advice = fmt::format(
          "Use train, eval, predict, generate, tokenize, estimate, doctor, run, scale, report or bench; see {} --help",
          registry.command());
      if (arguments.empty()) throw InputError(fmt::format("no command was given. {}", advice));
      const std::optional<Command> named = take_command(arguments);
      if (!named && arguments[0] == "bench")
        throw InputError(
            "bench needs a second word. Use bench train, bench exchange, bench collectives or bench input");
      if (!named) throw InputError(fmt::format("unknown command '{}'. {}", arguments[0], advice));
      command = *named;
      const comm::StorageWatch watch(watch_without_mpi(arguments));
      flags = parse_flags(command, {arguments.begin(), arguments.end()}, registry);
      if (saves_checkpoints()) time_limit = seconds_until_time_limit(flags.run.checkpoint);
    } catch (const std::exception&) {
      error = std::current_exception();
    }
  }

  bool saves_checkpoints() const {
    return command == Command::train && !flags.run.checkpoint.is_off && !comm::StudyRun::from_environment();
  }

  comm::mpi::SessionOptions session_options() const {
    comm::mpi::SessionOptions session{.blocks_in_mpi = flags.run.comm.algorithm == comm::Algorithm::mpi,
                                      .warn = print_warning,
                                      .report_stall = print_error};
    session.time_limit = time_limit;
    session.stall_timeout = flags.run.comm.stall_timeout.value_or(session.stall_timeout);
    return session;
  }

  Command command = Command::train;
  ParsedFlags flags;
  std::optional<double> time_limit;
  std::exception_ptr error;
};

ExitStatus dispatch(comm::World& world, Command command, const ParsedFlags& flags) {
  switch (command) {
    case Command::train:
      // A study must neither resume the run in --out, nor save to it.
      return comm::StudyRun::from_environment() ? bench_train(world, flags.run, flags.bench) : train(world, flags.run);
    case Command::eval:
      return eval(world, flags.run);
    case Command::predict:
      return predict(world, flags.run);
    case Command::generate:
      return generate(world, flags.run, flags.generate);
    case Command::tokenize:
      return tokenize(world, flags.run);
    case Command::bench_train:
      return bench_train(world, flags.run, flags.bench);
    case Command::bench_exchange:
      return bench_exchange(world, flags.run, flags.bench);
    case Command::bench_collectives:
      return bench_collectives(world, flags.run, flags.bench);
    case Command::bench_input:
      return bench_input(world, flags.run, flags.bench);
    case Command::estimate:  // It runs without MPI.
    case Command::doctor:
      break;
  }
  return doctor(world, flags.run, flags.doctor);
}

ExitStatus run_job(comm::World& world, const Invocation& invocation) {
  world.run_and_sync_errors([&] {
    if (invocation.error) std::rethrow_exception(invocation.error);
  });
  world.require_same({{"the version of ringfuse", std::string(version())},
                      {"the build of ringfuse", build_identity()},
                      {"the command", std::string(name_of(invocation.command))},
                      {"--stall-timeout", fmt::to_string(invocation.session_options().stall_timeout)}});
  const comm::Activity::Scope on_duty = world.activity().expect_progress();
  return dispatch(world, invocation.command, invocation.flags);
}

/// For an error that the other ranks do not know of. They may be waiting for this one, so only an abort ends them.
int abort_job(comm::mpi::Session& session, std::string_view message, int status, double stall_timeout) {
  set_final_status(status);
  const comm::World& world = session.world();
  if (world.size() == 1) {
    print_error(message);
    session.finish();
    return status;
  }
  // If all ranks have met the same error, rank 0's abort ends them before they repeat it.
  // The others take turns for the same reason.
  const double turn = 1 + static_cast<double>(world.rank()) / world.size();
  const double delay = turn * (stall_timeout > 0 ? std::min(3.0, stall_timeout / 3) : 3);
  if (world.rank() != 0) std::this_thread::sleep_for(std::chrono::duration<double>(delay));
  print_error(fmt::format("{}: {}", world.name_of(world.rank()), message));
  session.abort(status);
}

/// Before MPI starts, since SLURM's USR1 may come meanwhile, and would by default end the job.
void prepare_signals(const Invocation& invocation) {
  std::signal(SIGXFSZ, SIG_IGN);  // A limit on file sizes is then a failed write, like a full disk.
  if (invocation.command == Command::train) std::signal(SIGPIPE, SIG_IGN);  // Whoever reads the log may leave.
  if (invocation.error) set_final_status(status_bad_input);
  if (invocation.saves_checkpoints()) catch_stop_signals();
}

/// A launcher ends all processes when one fails, so the others wait until the first has printed the error.
ExitStatus report_once(const comm::mpi::LauncherMismatch& launch, std::string_view message) {
  set_final_status(status_bad_input);
  launch.is_first ? print_error(message) : std::this_thread::sleep_for(std::chrono::seconds(2));
  return status_bad_input;
}

int run_under_mpi(const std::vector<std::string>& arguments, const Registry& registry) {
  const Invocation invocation(arguments, registry);
  prepare_signals(invocation);
  const comm::mpi::Environment environment = comm::mpi::launch_environment();
  const std::string mpi = comm::mpi::library_version();
  if (const std::string advice = comm::mpi::advice_on_plain_srun(environment, mpi); !advice.empty())
    print_warning(advice);

  comm::mpi::Session session(invocation.session_options());
  if (session.world().size() == 1 && !invocation.flags.run.comm.runs_alone) {
    if (const std::optional<comm::mpi::LauncherMismatch> foreign =
            comm::mpi::find_launcher_mismatch(environment, mpi)) {
      session.finish();
      return report_once(*foreign, foreign->message);
    }
  }
  int status = status_done;
  try {
    status = run_job(session.world(), invocation);
    set_final_status(status);
  } catch (const comm::JobError& error) {
    status = error.is_bad_input() ? status_bad_input : status_failure;
    set_final_status(status);
    if (session.world().rank() == 0) print_error(error.what());
  } catch (const InputError& error) {
    return abort_job(session, error.what(), status_bad_input, invocation.session_options().stall_timeout);
  } catch (const std::exception& error) {
    return abort_job(session, error.what(), status_failure, invocation.session_options().stall_timeout);
  }
  session.finish();
  return status;
}

int run_without_mpi(const std::vector<std::string>& arguments, const Registry& registry) {
  if (const std::optional<comm::mpi::LauncherMismatch> several =
          comm::mpi::find_launcher_mismatch(comm::mpi::launch_environment(), "")) {
    return report_once(*several, fmt::format("{} {} is one process, not a job. Start it without mpirun or srun",
                                             registry.command(), arguments[0]));
  }
  const comm::StorageWatch watch(watch_without_mpi({}));
  const std::vector<std::string> rest(arguments.begin() + 1, arguments.end());
  if (arguments[0] == "estimate") {
    const ParsedFlags flags = parse_flags(Command::estimate, rest, registry);
    return estimate(flags.run, flags.estimate);
  }
  return arguments[0] == "scale" ? scale(rest, registry) : report(rest);
}

}  // namespace

int run_command(const std::string& name, const Program& program, const std::vector<std::string>& arguments) {
  if (!arguments.empty() && arguments[0] == "run")
    return run_and_restart({"run"}, {arguments.begin() + 1, arguments.end()});
  if (arguments == std::vector<std::string>{"help", "run"}) return run_and_restart({}, {"--help"});
  try {
    const Registry registry(name, program);
    const std::string answer = help_or_version(arguments, registry);
    if (answer.empty() && !arguments.empty() && io::is_among(arguments[0], {"estimate", "scale", "report"}))
      return run_without_mpi(arguments, registry);
    if (answer.empty()) return run_under_mpi(arguments, registry);
    if (comm::mpi::launcher_rank().value_or(0) == 0) print_line(answer);
    return 0;
  } catch (const InputError& error) {
    if (const auto several = comm::mpi::find_launcher_mismatch(comm::mpi::launch_environment(), ""))
      return report_once(*several, error.what());
    set_final_status(status_bad_input);
    print_error(error.what());
    return status_bad_input;
  } catch (const std::exception& error) {
    set_final_status(status_failure);
    print_error(error.what());
    return status_failure;
  }
}

}  // namespace ringfuse::launch
