#include <algorithm>
#include <array>
#include <chrono>
#include <csignal>
#include <span>
#include <thread>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <ringfuse/comm/backends/mpi/foreign_launch.hpp>
#include <ringfuse/comm/backends/mpi/session.hpp>
#include <ringfuse/comm/backends/nccl/module.hpp>
#include <ringfuse/comm/watchdog/storage_watch.hpp>
#include <ringfuse/core/cpu/device.hpp>
#include <ringfuse/core/cuda/modules.hpp>
#include <ringfuse/core/io/text.hpp>
#include <ringfuse/core/loadable.hpp>
#include <ringfuse/core/machine.hpp>
#include <ringfuse/core/version.hpp>
#include <ringfuse/launch/cli/help.hpp>
#include <ringfuse/launch/command.hpp>
#include <ringfuse/launch/jobs.hpp>
#include <ringfuse/launch/output/terminal.hpp>
#include <ringfuse/launch/tools/report/report.hpp>
#include <ringfuse/launch/tools/study/scale.hpp>
#include <ringfuse/launch/train/stop_request.hpp>

namespace ringfuse::launch {
namespace {

/// In the order of Job.
constexpr std::array runners{train, eval, bench_exchange, bench_collectives, bench_input, doctor, bench_train};

using Arguments = std::span<const std::string>;

/// Takes the job's words off the front.
std::optional<Job> take_job(Arguments& arguments) {
  const std::size_t words =
      std::min<std::size_t>(arguments.size(), !arguments.empty() && arguments[0] == "bench" ? 2 : 1);
  const std::string name = fmt::format("{}", fmt::join(arguments.first(words), " "));
  const auto* job = std::ranges::find(all_jobs, name, [](Job each) { return name_of(each); });
  if (job == all_jobs.end()) return std::nullopt;
  arguments = arguments.subspan(words);
  return *job;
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
std::string information(const std::vector<std::string>& arguments, const Registry& registry) {
  const auto has = [&](std::string_view word) { return std::ranges::find(arguments, word) != arguments.end(); };
  if (has("--version")) {
    return fmt::format("ringfuse {}\nCPU: {}, {}\nGPU modules: {}\nMPI: {}", version(), name_of(cpu::best_simd()),
                       cpu::onednn_version(), gpu_modules(), comm::mpi::library_version());
  }
  const bool help_first = !arguments.empty() && arguments[0] == "help";
  if (!help_first && !has("--help") && !has("-h")) return {};
  Arguments rest = Arguments(arguments).subspan(help_first ? 1 : 0);
  if (!rest.empty() && rest[0] == "scale") return scale_help(registry);
  if (!rest.empty() && rest[0] == "report") return report_help();
  const std::optional<Job> job = take_job(rest);
  return job ? help_for(*job, registry) : overview(registry);
}

/// For what is read and written outside a job: a config file, which comes before the flags are known, or a report.
comm::StorageWatch::Options watch_without_mpi(Arguments arguments) {
  const auto flag = std::ranges::find(arguments, "--stall-timeout");
  const std::optional<double> given = arguments.end() - flag > 1 ? io::to_number(flag[1]) : std::nullopt;
  return {.timeout = given.value_or(comm::mpi::SessionOptions().stall_timeout),
          .delay = comm::mpi::launcher_rank().value_or(0) == 0 ? 0.0 : 3.0,
          .warn = print_warning,
          .end = print_error};
}

/// It is read before MPI starts, since the watchdog starts with that; an error waits until one rank can report it.
struct Request {
  Request(Arguments arguments, const Registry& registry) {
    try {
      const std::string advice =
          fmt::format("Use train, eval, doctor, scale, report or bench; see {} --help", registry.command());
      if (arguments.empty()) throw InputError(fmt::format("no command was given. {}", advice));
      const std::optional<Job> named = take_job(arguments);
      if (!named && arguments[0] == "bench")
        throw InputError(
            "bench needs a second word. Use bench train, bench exchange, bench collectives or bench input");
      if (!named) throw InputError(fmt::format("unknown command '{}'. {}", arguments[0], advice));
      job = *named;
      const comm::StorageWatch watch(watch_without_mpi(arguments));
      options = parse_options(job, {arguments.begin(), arguments.end()}, registry);
      if (job == Job::train && !options.checkpoints.is_off) time_limit = seconds_until_time_limit(options.checkpoints);
    } catch (const std::exception&) {
      error = std::current_exception();
    }
  }

  comm::mpi::SessionOptions session_options() const {
    comm::mpi::SessionOptions session{
        .blocks_in_mpi = options.algorithm == comm::Algorithm::mpi, .warn = print_warning, .report_stall = print_error};
    session.time_limit = time_limit;
    session.stall_timeout = options.stall_timeout.value_or(session.stall_timeout);
    return session;
  }

  Job job = Job::train;
  Options options;
  std::optional<double> time_limit;
  std::exception_ptr error;
};

ExitStatus run_job(comm::World& world, const Request& request) {
  world.together([&] {
    if (request.error) std::rethrow_exception(request.error);
  });
  world.require_same({{"the version of ringfuse", std::string(version())},
                      {"the build of ringfuse", build_identity()},
                      {"the command", std::string(name_of(request.job))},
                      {"--stall-timeout", fmt::to_string(request.session_options().stall_timeout)}});
  const comm::Activity::Scope on_duty = world.activity().expect_progress();
  return runners.at(static_cast<std::size_t>(request.job))(world, request.options);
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

/// A warning may come while MPI is starting, and would then end the job.
void prepare_signals(const Request& request) {
  std::signal(SIGXFSZ, SIG_IGN);  // A limit on file sizes is then a failed write, like a full disk.
  if (request.job == Job::train) std::signal(SIGPIPE, SIG_IGN);  // Whoever reads the log may leave.
  if (request.error) set_final_status(status_bad_input);
  if (request.job == Job::train && !request.options.checkpoints.is_off) catch_stop_signals();
}

/// A launcher ends all when one fails, so the others wait until the first has spoken.
ExitStatus refuse_once(const comm::mpi::ForeignLaunch& launch, std::string_view message) {
  set_final_status(status_bad_input);
  launch.is_first ? print_error(message) : std::this_thread::sleep_for(std::chrono::seconds(2));
  return status_bad_input;
}

int run_under_mpi(const std::vector<std::string>& arguments, const Registry& registry) {
  const Request request(arguments, registry);
  prepare_signals(request);
  const comm::mpi::Environment environment = comm::mpi::launch_environment();
  const std::string mpi = comm::mpi::library_version();
  if (const std::string advice = comm::mpi::advice_on_plain_srun(environment, mpi); !advice.empty())
    print_warning(advice);

  comm::mpi::Session session(request.session_options());
  if (session.world().size() == 1 && !request.options.runs_alone) {
    if (const std::optional<comm::mpi::ForeignLaunch> foreign = comm::mpi::find_foreign_launch(environment, mpi)) {
      session.finish();
      return refuse_once(*foreign, foreign->message);
    }
  }
  int status = status_done;
  try {
    status = run_job(session.world(), request);
    set_final_status(status);
  } catch (const comm::JobError& error) {
    status = error.is_bad_input() ? status_bad_input : status_failure;
    set_final_status(status);
    if (session.world().rank() == 0) print_error(error.what());
  } catch (const InputError& error) {
    return abort_job(session, error.what(), status_bad_input, request.session_options().stall_timeout);
  } catch (const std::exception& error) {
    return abort_job(session, error.what(), status_failure, request.session_options().stall_timeout);
  }
  session.finish();
  return status;
}

int run_without_mpi(const std::vector<std::string>& arguments, const Registry& registry) {
  if (const std::optional<comm::mpi::ForeignLaunch> several =
          comm::mpi::find_foreign_launch(comm::mpi::launch_environment(), "")) {
    return refuse_once(*several, fmt::format("{} {} is one process, not a job. Start it without mpirun or srun",
                                             registry.command(), arguments[0]));
  }
  const comm::StorageWatch watch(watch_without_mpi({}));
  const std::vector<std::string> rest(arguments.begin() + 1, arguments.end());
  return arguments[0] == "scale" ? scale(rest, registry) : report(rest);
}

}  // namespace

int run_command(const std::string& name, const Program& program, const std::vector<std::string>& arguments) {
  try {
    const Registry registry(name, program);
    const std::string answer = information(arguments, registry);
    if (answer.empty() && !arguments.empty() && (arguments[0] == "scale" || arguments[0] == "report"))
      return run_without_mpi(arguments, registry);
    if (answer.empty()) return run_under_mpi(arguments, registry);
    if (comm::mpi::launcher_rank().value_or(0) == 0) print_line(answer);
    return 0;
  } catch (const InputError& error) {
    if (const auto several = comm::mpi::find_foreign_launch(comm::mpi::launch_environment(), ""))
      return refuse_once(*several, error.what());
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
