#pragma once

#include <cstdint>
#include <optional>

#include <ringfuse/comm/algorithm.hpp>
#include <ringfuse/comm/buckets/bucket_plan.hpp>

namespace ringfuse::launch {

enum class TransportKind : std::uint8_t { automatic, mpi, nccl };

/// How the ranks communicate, and watch each other.
struct CommConfig {
  TransportKind transport = TransportKind::automatic;
  comm::Algorithm algorithm = comm::Algorithm::automatic;
  bool nccl_picks_algorithm = false;
  std::optional<DType> wire;
  std::optional<double> fusion_mib;
  std::optional<std::int64_t> check_replicas;
  std::optional<double> stall_timeout;
  bool runs_alone = false;

  comm::BucketOptions bucket_options(DType default_wire) const {
    comm::BucketOptions options{.wire = wire.value_or(default_wire)};
    if (fusion_mib) options.bucket_bytes = static_cast<std::int64_t>(*fusion_mib * (1 << 20));
    return options;
  }
};

}  // namespace ringfuse::launch
