#include <ringfuse/comm/backends/nccl/module.hpp>
#include <ringfuse/comm/engine/gpu_transport.hpp>
#include <ringfuse/core/loadable.hpp>

namespace ringfuse::comm {

const NcclModule* load_nccl_if_needed(Route route, World& world, bool has_gpu) {
  if (route == Route::mpi) return nullptr;
  const NcclModule* nccl = nullptr;
  world.together([&] {
    if (!has_gpu) throw InputError("NCCL works only on GPUs. Use --transport mpi, or --device cuda");
    nccl = &load_module<NcclModule>();
  });
  // Ranks that differ in these settings would hang inside NCCL.
  world.require_same({{"the version and algorithm of NCCL", nccl->description()},
                      {"--nccl-algorithm", route == Route::nccl_ring ? "ring" : "auto"}});
  return nccl;
}

}  // namespace ringfuse::comm
