#pragma once

#include <vector>

#include <ringfuse/comm/backends/backend.hpp>

namespace ringfuse::comm::host {

/// Adasum (Maleki et al., "Scaling Distributed Training with Adaptive Summation", 2021), for each piece by itself.
///
/// `leaves` lists the members whose average is each leaf of the tree. Level by level, neighbours a and b become
/// (1 - a.b / 2|a|^2) a + (1 - a.b / 2|b|^2) b, and an odd one out passes up unchanged. `backend` moves the data.
Task adasum(Backend& backend, int member, const std::vector<std::vector<int>>& leaves, const Work& work);

}  // namespace ringfuse::comm::host
