#include <fstream>

#include <fmt/format.h>

#include <ringfuse/core/error.hpp>
#include <ringfuse/launch/report/own_file.hpp>

namespace ringfuse::launch {

std::string start_of_file(const std::filesystem::path& path, std::size_t bytes) {
  std::string text(bytes, '\0');
  text.resize(std::ifstream(path).read(text.data(), std::ssize(text)).gcount());
  return text;
}

bool may_overwrite(const std::filesystem::path& path, const FileSignature& is_ours) {
  if (!exists(symlink_status(path))) return true;
  if (!is_regular_file(symlink_status(path))) return false;
  const std::string start = start_of_file(path, 4096);
  return start.empty() || is_ours(start);
}

void require_overwritable(const std::filesystem::path& path, const FileSignature& is_ours) {
  if (may_overwrite(path, is_ours)) return;
  throw InputError(fmt::format(
      "{} is not ringfuse's, and will not be overwritten. Move it away, or choose another --out", path.string()));
}

}  // namespace ringfuse::launch
