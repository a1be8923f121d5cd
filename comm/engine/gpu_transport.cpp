#include <ringfuse/comm/backends/nccl/module.hpp>
#include <ringfuse/comm/engine/gpu_transport.hpp>
#include <ringfuse/core/module_loader.hpp>

namespace ringfuse::comm {

const NcclModule* load_nccl_if_needed(GpuTransport gpu_transport, World& world, bool has_gpu) {
  if (gpu_transport == GpuTransport::mpi) return nullptr;
  const NcclModule* nccl = nullptr;
  world.run_and_sync_errors([&] {
    if (!has_gpu) throw InputError("NCCL works only on GPUs. Use --transport mpi, or --device cuda");
    nccl = &load_module<NcclModule>();
  });
  // Ranks that differ in these settings would hang inside NCCL.
  world.require_same({{"the version and algorithm of NCCL", nccl->description()},
                      {"--nccl-algorithm", gpu_transport == GpuTransport::nccl_ring ? "ring" : "auto"}});
  return nccl;
}

}  // namespace ringfuse::comm
