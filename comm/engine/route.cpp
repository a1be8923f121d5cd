#include <ringfuse/comm/backends/nccl/module.hpp>
#include <ringfuse/comm/engine/route.hpp>
#include <ringfuse/core/loadable.hpp>

namespace ringfuse::comm {

const NcclModule* prepare_route(Route route, World& world, bool has_gpu) {
  if (route == Route::mpi) return nullptr;
  const NcclModule* nccl = nullptr;
  world.together([&] {
    if (!has_gpu) throw InputError("NCCL works on GPUs alone. Use --transport mpi, or --device cuda");
    nccl = &load_module<NcclModule>();
  });
  // Ranks that differ in these would hang inside NCCL.
  world.require_same({{"the version and algorithm of NCCL", nccl->description()},
                      {"--nccl-algorithm", route == Route::nccl_ring ? "ring" : "auto"}});
  return nccl;
}

}  // namespace ringfuse::comm
