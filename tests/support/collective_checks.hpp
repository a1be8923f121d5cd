#pragma once

#include <vector>

#include <ringfuse/comm/engine/collectives.hpp>

// The conformance suite for the collectives. All ranks call each check, as threads or processes, on any device.

namespace ringfuse::testing {

using Numbers = std::vector<double>;

/// These convert exactly between numbers and tensors of any type.
Tensor tensor_of(Device& device, const Shape& shape, DType type, const Numbers& values);
Tensor filled(comm::Engine& engine, const Shape& shape, double value, DType type = DType::fp32);
Numbers numbers_in(const Tensor& tensor);

void check_reductions(comm::Engine& engine, std::int64_t large_count);
void check_scales_groups_and_wires(comm::Engine& engine);
void check_data_movement(comm::Engine& engine, std::int64_t large_count);
void check_process_sets(comm::Engine& engine);
void check_join(comm::Engine& engine);
void check_mismatches(comm::Engine& engine);
void check_names_between_buckets(comm::Engine& engine);
void check_same_bits_under_delays(comm::Engine& engine, std::int64_t large_count);
void check_groups(comm::Engine& engine, std::int64_t large_count);
void check_adasum(comm::Engine& engine, std::int64_t large_count);

/// Not for NCCL, which sums in fp16 and so overflows.
void check_fp16_extremes(comm::Engine& engine);

/// Runs every check except `check_fp16_extremes`.
void check_all_collectives(comm::Engine& engine, std::int64_t large_count);

}  // namespace ringfuse::testing
