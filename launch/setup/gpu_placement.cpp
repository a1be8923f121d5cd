#include <fstream>
#include <map>

#include <ringfuse/launch/setup/gpu_placement.hpp>

namespace ringfuse::launch {
namespace {

namespace fs = std::filesystem;

std::string first_word(const fs::path& file) {
  std::string word;
  std::ifstream(file) >> word;
  return word;
}

}  // namespace

std::optional<std::pair<int, int>> first_sharers(std::span<const std::string> uuids) {
  std::map<std::string_view, int> owners;
  for (int rank = 0; rank < std::ssize(uuids); ++rank) {
    const auto [owner, is_new] = owners.emplace(uuids[rank], rank);
    if (!is_new) return std::pair{owner->second, rank};
  }
  return std::nullopt;
}

bool has_nvidia_hardware(const fs::path& root) {
  std::error_code unknown;
  if (fs::exists(root / "dev/nvidia0", unknown)) return true;
  // NVIDIA makes bridges and switches too; class 0x03 is the graphics processors.
  for (const fs::path& device : fs::directory_iterator(root / "sys/bus/pci/devices", unknown)) {
    if (first_word(device / "vendor") == "0x10de" && first_word(device / "class").starts_with("0x03")) return true;
  }
  return false;
}

}  // namespace ringfuse::launch
