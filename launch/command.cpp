#include <algorithm>
#include <array>
#include <chrono>
#include <thread>

#include <fmt/format.h>

#include <ringfuse/comm/mpi/session.hpp>
#include <ringfuse/comm/nccl/module.hpp>
#include <ringfuse/core/cpu/device.hpp>
#include <ringfuse/core/cuda/modules.hpp>
#include <ringfuse/core/loadable.hpp>
#include <ringfuse/launch/command.hpp>
#include <ringfuse/launch/jobs.hpp>
#include <ringfuse/launch/terminal.hpp>

namespace ringfuse::launch {
namespace {

constexpr int status_failure = 1;
constexpr int status_bad_input = 2;

struct Subcommand {
  std::string_view name;
  Job job;
  void (*run)(comm::World&, const Options&);
};

constexpr std::array subcommands{Subcommand{"train", Job::train, train}, Subcommand{"eval", Job::eval, eval}};

constexpr std::string_view overview = R"(Data-parallel training with mixed precision and a fused ring all-reduce.

Usage: [mpirun -np N | srun] ringfuse COMMAND [OPTIONS]

Commands:
  train   Train a model, score it on the held-out data and save it
  eval    Score saved weights on the held-out data

Example:
  mpirun -np 2 ringfuse train --model cnn --data /usr/share/datasets/fashion-mnist --out run

`ringfuse COMMAND --help` lists a command's options, and `ringfuse --version` the libraries in use.
Exit status: 0 done, 2 bad usage or input, 1 another failure.)";

const Subcommand* find_subcommand(std::string_view name) {
  const auto* found = std::ranges::find(subcommands, name, &Subcommand::name);
  return found == subcommands.end() ? nullptr : found;
}

std::string gpu_modules() {
  std::string names;
  for (const std::string_view name :
       {cuda::RuntimeModule::name, cuda::GemmModule::name, cuda::ConvolutionModule::name, comm::NcclModule::name}) {
    if (std::filesystem::exists(module_path(name))) names.append(names.empty() ? "" : ", ").append(name);
  }
  return names.empty() ? "none" : names;
}

/// The answer to --help or --version; empty if neither was asked for. These need no MPI, so they work on any login
/// node.
std::string information(const std::vector<std::string>& arguments) {
  const auto has = [&](std::string_view word) { return std::ranges::find(arguments, word) != arguments.end(); };
  if (has("--version")) {
    return fmt::format("ringfuse {}\nCPU: {}, {}\nGPU modules: {}\nMPI: {}", version(), name_of(cpu::best_simd()),
                       cpu::onednn_version(), gpu_modules(), comm::mpi::library_version());
  }
  const bool help_first = !arguments.empty() && arguments[0] == "help";
  if (!help_first && !has("--help") && !has("-h")) return {};
  const Subcommand* subcommand = find_subcommand(help_first ? arguments.back() : arguments[0]);
  return subcommand != nullptr ? help_for(subcommand->job) : std::string(overview);
}

void run_job(comm::World& world, const std::vector<std::string>& arguments) {
  const Subcommand* subcommand = nullptr;
  Options options;
  world.together([&] {
    if (arguments.empty()) throw InputError("no command was given. Use train or eval; see ringfuse --help");
    subcommand = find_subcommand(arguments[0]);
    if (subcommand == nullptr) {
      throw InputError(fmt::format("unknown command '{}'. Use train or eval; see ringfuse --help", arguments[0]));
    }
    options = parse_options(subcommand->job, {arguments.begin() + 1, arguments.end()});
  });
  world.require_same({{"the version of ringfuse", std::string(version())}, {"the command", arguments[0]}});
  subcommand->run(world, options);
}

/// For an error that the other ranks do not know of. They may be waiting for this one, so only an abort ends them.
int abort_job(comm::mpi::Session& session, std::string_view message, int status) {
  const comm::World& world = session.world();
  if (world.size() == 1) {
    print_error(message);
    session.finish();
    return status;
  }
  // If all ranks have met the same error, rank 0's abort ends them before they repeat it.
  if (world.rank() != 0) std::this_thread::sleep_for(std::chrono::seconds(3));
  print_error(fmt::format("{}: {}", world.name_of(world.rank()), message));
  session.abort(status);
  return status;
}

int run_under_mpi(const std::vector<std::string>& arguments) {
  comm::mpi::Session session;
  int status = 0;
  try {
    run_job(session.world(), arguments);
  } catch (const comm::JobError& error) {
    if (session.world().rank() == 0) print_error(error.what());
    status = error.is_bad_input() ? status_bad_input : status_failure;
  } catch (const InputError& error) {
    return abort_job(session, error.what(), status_bad_input);
  } catch (const std::exception& error) {
    return abort_job(session, error.what(), status_failure);
  }
  session.finish();
  return status;
}

}  // namespace

std::string_view version() { return RINGFUSE_VERSION; }

int run_command(const std::vector<std::string>& arguments) {
  try {
    const std::string answer = information(arguments);
    if (answer.empty()) return run_under_mpi(arguments);
    if (launcher_rank().value_or(0) == 0) print_line(answer);
    return 0;
  } catch (const std::exception& error) {
    print_error(error.what());
    return status_failure;
  }
}

}  // namespace ringfuse::launch
