#include <algorithm>
#include <cstdlib>

#include <fmt/format.h>

#include <ringfuse/comm/nccl/module.hpp>
#include <ringfuse/comm/ring.hpp>
#include <ringfuse/comm/route.hpp>
#include <ringfuse/comm/staged.hpp>
#include <ringfuse/core/device.hpp>
#include <ringfuse/core/loadable.hpp>

namespace ringfuse::comm {
namespace {

/// Empty where NCCL chooses.
std::string nccl_algorithm(Route route) {
  const char* set_by_user = std::getenv("NCCL_ALGO");
  if (set_by_user != nullptr) return set_by_user;
  return route == Route::nccl_ring ? "Ring" : "";
}

std::unique_ptr<Reducer> open_nccl(Route route, World& world, Device& device, Stream& stream,
                                   std::span<const Reduction> step) {
  const NcclModule* nccl = nullptr;
  std::string id;
  world.together([&] {
    if (device.kind() != "cuda") throw InputError("NCCL works on GPUs alone. Use --transport mpi, or --device cuda");
    if (route == Route::nccl_ring) setenv("NCCL_ALGO", "Ring", /*overwrite=*/0);  // NCCL has no other way to be told.
    nccl = &load_module<NcclModule>();
    if (world.rank() == 0) id = nccl->make_id();
  });
  // Ranks that differ in these would hang inside NCCL.
  world.require_same({{"the version and algorithm of NCCL", describe(route, device)}});

  std::int64_t most_packed = 0;
  for (const Reduction& each : step) most_packed = std::max(most_packed, each.wire == DType::fp32 ? 0 : each.count);
  // Not `together`: the other ranks wait inside this call for one that has failed.
  return nccl->connect({world.broadcast(id, 0), world.rank(), world.size()}, device, stream, most_packed);
}

}  // namespace

std::string describe(Route route, const Device& device) {
  if (route == Route::mpi) return device.kind() == "cpu" ? "MPI (ring)" : "MPI (ring, through pinned memory)";
  const std::string algorithm = nccl_algorithm(route);
  return fmt::format("NCCL {} ({})", load_module<NcclModule>().version(),
                     algorithm.empty() ? "any algorithm" : algorithm);
}

std::unique_ptr<Reducer> open_route(Route route, World& world, Device& device, Stream& stream,
                                    std::span<const Reduction> step) {
  if (route != Route::mpi) return open_nccl(route, world, device, stream, step);
  const std::vector<int> order = world.topology().ring_order();
  if (device.kind() == "cpu") return make_ring_reducer(world.duplicate_transport(), order, stream);
  return make_staged_reducer(world.duplicate_transport(), order, device, stream, step);
}

}  // namespace ringfuse::comm
