#include <fmt/format.h>

#include <ringfuse/core/error.hpp>
#include <ringfuse/core/io/file.hpp>
#include <ringfuse/core/io/folder.hpp>
#include <ringfuse/launch/output/own_file.hpp>

namespace ringfuse::launch {

std::string start_of_file(const std::filesystem::path& path, std::size_t bytes) {
  return io::status_of(path).type == io::FileType::regular ? io::read_start(path, bytes) : "";
}

bool may_overwrite(const std::filesystem::path& path, const FileSignature& is_ours) {
  const io::FileType type = io::link_status_of(path).type;
  if (type != io::FileType::regular) return type == io::FileType::none;
  const std::string start = io::read_start(path, 4096);
  return start.empty() || is_ours(start);
}

void require_overwritable(const std::filesystem::path& path, const FileSignature& is_ours) {
  if (may_overwrite(path, is_ours)) return;
  throw InputError(fmt::format(
      "{} is not ringfuse's, and will not be overwritten. Move it away, or choose another --out", path.string()));
}

}  // namespace ringfuse::launch
