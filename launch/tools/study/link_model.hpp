#pragma once

#include <optional>
#include <vector>

#include <ringfuse/launch/profile/measurement.hpp>

// What a step's collectives cost on a network, and how much of that the computation hides.

namespace ringfuse::launch {

struct LinkModel {
  double latency = 0;  ///< Seconds per hop.
  double bytes_per_s = 0;
};

/// From the run's separately timed all-reduces; nothing if it has none.
std::optional<LinkModel> fit_link(const Measurement& run);

/// The time of a collective that has the links to itself. `ranks_per_node` is the job's, whose other groups use the
/// same links.
double transfer_seconds(const Transfer& transfer, const LinkModel& link, std::int64_t ranks_per_node, bool uses_nccl);

struct TimedTransfer {
  double submitted = 0;
  double needed = 0;  ///< Negative for never.
  double seconds = 0;
};

/// Replays steps that compute for `busy` seconds, and send one collective at a time. Returns how long each then waits.
double non_overlapped_seconds(const std::vector<TimedTransfer>& transfers, double busy);

/// As above, for the run's step on `nodes` nodes like its own. Groups that span all its nodes grow with them, and those
/// within one of several nodes count as free.
double non_overlapped_seconds(const Measurement& run, std::int64_t nodes, const LinkModel& link);

/// The collectives of a step. A run that has not logged them has those of its buckets.
std::vector<Transfer> transfers_of(const Measurement& run);

/// The bus bandwidth, as nccl-tests defines it.
double bus_bytes_per_s(const AllReduceTiming& timing, std::int64_t ranks);

}  // namespace ringfuse::launch
