#include <array>

#include <fmt/format.h>

#include <ringfuse/comm/backends/nccl/module.hpp>
#include <ringfuse/core/cpu/cores.hpp>
#include <ringfuse/core/module_loader.hpp>
#include <ringfuse/launch/output/terminal.hpp>
#include <ringfuse/launch/setup/runtime.hpp>

namespace ringfuse::launch {
namespace {

/// Collective. Warns if it takes MPI only because NCCL is missing.
comm::GpuTransport choose_gpu_transport(comm::World& world, const RankDevice& opened, const CommConfig& config) {
  const comm::GpuTransport nccl =
      config.nccl_picks_algorithm ? comm::GpuTransport::nccl : comm::GpuTransport::nccl_ring;
  world.require_same(
      {{"--transport", std::array{"auto", "mpi", "nccl"}.at(static_cast<std::size_t>(config.transport))}});
  if (config.transport != TransportKind::automatic)
    return config.transport == TransportKind::nccl ? nccl : comm::GpuTransport::mpi;
  if (world.size() == 1 || opened.device->kind() == "cpu" || opened.gpus_are_shared) return comm::GpuTransport::mpi;
  try {
    world.run_and_sync_errors([] { load_module<comm::NcclModule>(); });
    return nccl;
  } catch (const comm::JobError& error) {
    if (world.rank() == 0)
      print_warning(fmt::format("{}. Until then gradients go through host memory, which is slower", error.what()));
    return comm::GpuTransport::mpi;
  }
}

}  // namespace

Runtime::Runtime(comm::World& world, const RunConfig& config)
    : world_(world),
      config_(config.comm),
      rank_device_(open_device(world, config.device, config.precision.compute_type())),
      read_options_{static_cast<int>(config.data.workers.value_or(rank_device_.default_workers)),
                    config.data.files.skips_corrupt, cpu::unbind_thread,
                    [&activity = world.activity()] { activity.note_progress(); }} {}

comm::Engine& Runtime::start_engine() {
  const comm::GpuTransport gpu_transport = choose_gpu_transport(world_, rank_device_, config_);
  if (gpu_transport != comm::GpuTransport::mpi && config_.algorithm != comm::Algorithm::automatic && world_.rank() == 0)
    print_warning("--algorithm does not apply to NCCL. Add --transport mpi, or use --nccl-algorithm");
  comm::EngineOptions options{gpu_transport, config_.algorithm};
  if (config_.transport == TransportKind::automatic) options.fallback.warn = print_warning;
  return engine_.emplace(world_, device(), options);
}

}  // namespace ringfuse::launch
