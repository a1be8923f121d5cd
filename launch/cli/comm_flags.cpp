#include <fmt/format.h>

#include <ringfuse/comm/backends/mpi/session.hpp>
#include <ringfuse/launch/cli/flags.hpp>
#include <ringfuse/launch/cli/setters.hpp>
#include <ringfuse/optim/distributed_optimizer.hpp>

namespace ringfuse::launch {

using namespace setters;  // NOLINT(google-build-using-namespace): the tables below are written in them.

FlagGroup rank_flags(DeviceConfig& device, CommConfig& comm) {
  return {"Ranks",
          {{"device", "KIND", "cpu, cuda, or auto (default): cuda on a node with an NVIDIA GPU",
            choice<DeviceKind>(device.kind, {"auto", "cpu", "cuda"})},
           {"share-gpus", "", "let several ranks use one GPU", toggle(device.share_gpus)},
           {"alone", "", "run as a single rank, even though a launcher has started several processes",
            toggle(comm.runs_alone)},
           {"stall-timeout", "S",
            fmt::format("end the job after S seconds without progress, and report why; 0 is off (default: {:g})",
                        comm::mpi::SessionOptions().stall_timeout),
            number(comm.stall_timeout, "0, or a number of seconds from 1 to 10,000,000",
                   [](double x) { return x == 0 || (x >= 1 && x <= 1e7); })}}};
}

FlagGroup transport_flags(CommConfig& config) {
  return {"Transport",
          {{"transport", "NAME", "nccl, mpi, or auto (default): nccl for ranks with a GPU each",
            choice<TransportKind>(config.transport, {"auto", "mpi", "nccl"})},
           {"algorithm", "NAME",
            "the all-reduce without NCCL: auto (default), window (shared memory), hierarchical, ring, doubling, or mpi "
            "for MPI_Allreduce",
            choice<comm::Algorithm>(config.algorithm, {comm::algorithm_names.begin(), comm::algorithm_names.end()})},
           {"nccl-algorithm", "NAME",
            "ring (default) for large buckets, or auto to let NCCL choose; NCCL's own settings override both",
            choice<bool>(config.nccl_picks_algorithm, {"ring", "auto"})}}};
}

FlagGroup gradient_flags(Command command, CommConfig& config) {
  const bool trains = command == Command::train;
  return {
      "Gradient all-reduce",
      {{"wire", "TYPE",
        fmt::format("the dtype in which gradients are communicated: fp16, bf16 or fp32 (default: {})",
                    trains ? "as --amp" : "fp16"),
        float_type(config.wire)},
       {"fusion-mib", "X",
        fmt::format("the bucket size in MiB, as DDP's bucket_cap_mb; 0 sends each tensor alone (default: {}{})",
                    trains ? "a tenth of the gradients, from 0.125 to " : "", comm::BucketOptions().bucket_bytes >> 20),
        number(config.fusion_mib, "a number from 0 to 65536", [](double x) { return x >= 0 && x <= 65536; })}}};
}

FlagGroup replica_check_flags(CommConfig& config) {
  return {"Replica check",
          {{"check-replicas", "N",
            fmt::format("compare the ranks' weights every N steps; 0 is off (default: {})",
                        optim::DistributedOptions().replica_check_interval),
            integer(config.check_replicas, 0)}}};
}

}  // namespace ringfuse::launch
