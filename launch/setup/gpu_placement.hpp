#pragma once

#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <utility>

namespace ringfuse::launch {

/// By local rank. A scheduler that shows each task one GPU calls that one 0; with too few, the ranks go round again.
constexpr int gpu_for(int local_rank, int visible_gpus) { return local_rank % visible_gpus; }

/// The first two ranks that have one GPU, given each rank's GPU's UUID.
std::optional<std::pair<int, int>> first_sharers(std::span<const std::string> uuids);

/// Whether the node has an NVIDIA GPU, be there a driver for it or not. `root` is where /dev and /sys are.
bool has_nvidia_hardware(const std::filesystem::path& root = "/");

}  // namespace ringfuse::launch
