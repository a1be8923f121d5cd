#pragma once

#include <cstdint>
#include <optional>

#include <ringfuse/launch/output/json_record.hpp>

// What `ringfuse run` has told this start about the earlier ones.

namespace ringfuse::launch {

/// The number of ranks in the first start; outside `ringfuse run`, `ranks`.
int first_rank_count(int ranks);

struct FailuresSoFar {
  std::int64_t count = 0;
  double seconds = 0;  ///< From the start of `ringfuse run` to that of this process.
};

/// Nothing outside `ringfuse run`.
std::optional<FailuresSoFar> failures_so_far();

/// The fields of summary.json on the restarts; none outside `ringfuse run`. Call it when training begins, since the
/// cost of the latest restart runs until then.
JsonRecord describe_restarts();

}  // namespace ringfuse::launch
