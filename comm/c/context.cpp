#include <cmath>
#include <cstdlib>

#include <fmt/format.h>

#include <ringfuse/comm/backends/mpi/launcher_mismatch.hpp>
#include <ringfuse/comm/backends/nccl/module.hpp>
#include <ringfuse/comm/c/context.hpp>
#include <ringfuse/comm/engine/collectives.hpp>
#include <ringfuse/core/cuda/modules.hpp>
#include <ringfuse/core/module_loader.hpp>

namespace ringfuse::comm::c {
namespace {

constexpr const char* user_code_activity = "the program's own code";

void warn(std::string_view message) { mpi::print_on_standard_error(fmt::format("warning: {}", message)); }

mpi::SessionOptions session_options(const ringfuse_options& options) {
  if (std::isnan(options.stall_timeout) || !(options.stall_warning >= 0))
    throw InputError(
        "stall_timeout or stall_warning is not a valid number of seconds. Leave them zero for the defaults");
  if (options.rank_count < 0 || (options.rank_count > 0 && options.ranks == nullptr))
    throw InputError("the list of ranks is missing. Leave rank_count zero for all ranks");
  if (options.gpu_transport < RINGFUSE_GPU_AUTO || options.gpu_transport > RINGFUSE_GPU_NONE)
    throw InputError(fmt::format("{} is not a valid gpu_transport. Use one of RINGFUSE_GPU_*", options.gpu_transport));
  // The timeout is longer than the command's: here a rank may download data or evaluate alone, and cannot announce it.
  return {
      .stall_timeout = options.stall_timeout != 0 ? options.stall_timeout : 1800,
      .blocks_in_mpi = options.wants_thread_multiple != 0,
      .warn = warn,
      .report_stall = [](std::string_view message) { mpi::print_on_standard_error(fmt::format("error: {}", message)); },
      .stall_warning = options.stall_warning != 0 ? options.stall_warning : 60,
      .stall_setting = options.stall_setting != nullptr ? options.stall_setting : "the option stall_timeout",
      .ranks = {options.ranks, options.ranks + options.rank_count}};
}

std::unique_ptr<mpi::Session> start_session(const ringfuse_options& options) {
  const mpi::SessionOptions settings = session_options(options);
  const std::optional<mpi::ExternalCommunicator> running = mpi::running_world();
  if (options.communicator != nullptr)
    return std::make_unique<mpi::Session>(mpi::ExternalCommunicator{*options.communicator}, settings);

  const mpi::Environment environment = mpi::launch_environment();
  const std::string library = mpi::library_version();
  if (const std::string advice = running ? "" : mpi::advice_on_plain_srun(environment, library); !advice.empty())
    warn(advice);
  auto session =
      running ? std::make_unique<mpi::Session>(*running, settings) : std::make_unique<mpi::Session>(settings);
  if (session->world().size() > 1 || options.rank_count > 0 || std::getenv("RINGFUSE_ALONE") != nullptr) return session;
  const auto foreign = mpi::find_launcher_mismatch(environment, library, "set RINGFUSE_ALONE=1");
  if (!foreign) return session;
  session->finish();
  throw InputError(foreign->message);
}

}  // namespace

Context::Context(const ringfuse_options& options)
    : session_(start_session(options)), allows_gpu_(options.gpu_transport != RINGFUSE_GPU_NONE) {
  World& world = session_->world();
  try {
    world.require_same({{"the version of ringfuse", RINGFUSE_VERSION}});
    EngineOptions settings{.gpu_transport = choose_gpu_transport(options.gpu_transport), .expects_gpu = allows_gpu_};
    settings.fallback.mpi_setting = "RINGFUSE_TRANSPORT=mpi (in C, RINGFUSE_GPU_MPI)";
    if (options.gpu_transport == RINGFUSE_GPU_AUTO) settings.fallback.warn = warn;
    if (options.fusion_bytes != 0) settings.fusion_bytes = options.fusion_bytes;
    steps_ = std::make_unique<StepTracker>(engine_.emplace(world, host_, settings),
                                           settings.gpu_transport != GpuTransport::mpi);
  } catch (const JobError&) {
    engine_.reset();
    session_->finish();
    throw;
  }
  world.activity().enter(user_code_activity);
}

GpuTransport Context::choose_gpu_transport(int transport) {
  World& world = session_->world();
  world.require_same({{"the transport for GPUs", std::array{"auto", "nccl", "mpi", "none"}.at(transport)}});
  if (transport != RINGFUSE_GPU_AUTO) return transport == RINGFUSE_GPU_NCCL ? GpuTransport::nccl : GpuTransport::mpi;
  if (world.size() == 1) return GpuTransport::mpi;
  try {
    world.run_and_sync_errors([] { load_module<NcclModule>(); });
    // NCCL is not forced to its ring algorithm: that needs NCCL_ALGO, which the program's own NCCL would obey too.
    return GpuTransport::nccl;
  } catch (const JobError& error) {
    nccl_error_ = error.what();
    return GpuTransport::mpi;
  }
}

Device& Context::device(int gpu) {
  if (gpu == -1) return host_;
  if (gpu < 0)
    throw InputError("the buffer is on an unknown device. Give CUDA's number of its GPU, or -1 for the host");
  if (gpu == gpu_number_) return *gpu_;
  const std::scoped_lock lock(setup_mutex_);
  if (gpu == gpu_number_) return *gpu_;
  if (!allows_gpu_) throw InputError("the buffer is on a GPU, but the engine was opened without a transport for GPUs");
  if (gpu_) {
    throw InputError(fmt::format("this rank uses GPU {}, and cannot use GPU {} too. Start a rank for each GPU",
                                 gpu_number_.load(), gpu));
  }
  const cuda::RuntimeModule& runtime = load_module<cuda::RuntimeModule>();
  if (const std::int64_t count = std::ssize(runtime.list_gpus()); gpu >= count)
    throw InputError(fmt::format("there is no GPU {}: this rank sees {}", gpu, count));
  std::unique_ptr<Device> opened = runtime.open(gpu);
  const std::unique_lock paused = tracer_ ? tracer_->pause() : std::unique_lock<std::mutex>();
  engine_->attach(*opened);
  gpu_ = std::move(opened);
  gpu_number_ = gpu;
  if (!nccl_error_.empty() && session_->world().rank() == 0)
    warn(nccl_error_ + ". Until then GPU tensors go through host memory, which is slower");
  return *gpu_;
}

void Context::trace(const std::string& path, bool marks_cycles) {
  const std::scoped_lock lock(setup_mutex_);
  tracer_.reset();
  if (!path.empty() && !steps_->is_in_study())
    tracer_.emplace(*engine_, TraceFile(path, "the timeline", warn), allows_gpu_, marks_cycles);
}

void Context::close() {
  engine_->leave();
  steps_->close();
  barrier(*engine_);
  trace("");
  const std::scoped_lock lock(close_mutex_);
  steps_.reset();
  engine_.reset();
  session_->finish();
}

}  // namespace ringfuse::comm::c
