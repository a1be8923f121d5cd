#pragma once

#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <utility>

namespace ringfuse::launch {

/// A rank's GPU, by its local rank. With too few GPUs it wraps around, which also gives GPU 0 where SLURM shows each
/// task only its own.
constexpr int gpu_for(int local_rank, int visible_gpus) { return local_rank % visible_gpus; }

/// The first two ranks that share a GPU, given each rank's GPU's UUID.
std::optional<std::pair<int, int>> first_sharers(std::span<const std::string> uuids);

/// Whether the node has an NVIDIA GPU, with or without a driver. `root` is where /dev and /sys are.
bool has_nvidia_hardware(const std::filesystem::path& root = "/");

}  // namespace ringfuse::launch
