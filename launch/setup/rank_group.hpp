#pragma once

#include <functional>
#include <string>

#include <ringfuse/comm/world.hpp>
#include <ringfuse/core/data/rank_group.hpp>

namespace ringfuse::launch {

/// Collective. Runs `work` with all ranks as its RankGroup; `path` is where this rank finds the data. If it throws
/// on any rank, all throw one JobError.
void with_rank_group(comm::World& world, const std::string& path, const std::function<void(data::RankGroup&)>& work);

}  // namespace ringfuse::launch
