#include <fmt/format.h>

#include <ringfuse/core/error.hpp>
#include <ringfuse/core/io/file.hpp>
#include <ringfuse/core/io/folder.hpp>
#include <ringfuse/launch/output/own_file.hpp>

namespace ringfuse::launch {

bool has_contents(const std::filesystem::path& path) {
  const io::FileStatus status = io::link_status_of(path);
  return status.type != io::FileType::none && (status.type != io::FileType::regular || status.size > 0);
}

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
  if (!may_overwrite(path, is_ours)) throw_not_overwritten(path, "is not ringfuse's");
}

std::string rename_existing(const std::filesystem::path& path, const std::filesystem::path& wanted) {
  const std::filesystem::path renamed = io::unused_path(wanted);
  io::rename_path(path, renamed);
  return fmt::format("{} was not from this run, and is now called {}", path.string(), renamed.filename().string());
}

void throw_not_overwritten(const std::filesystem::path& path, std::string_view reason) {
  throw InputError(
      fmt::format("{} {}, and will not be overwritten. Move it away, or choose another --out", path.string(), reason));
}

}  // namespace ringfuse::launch
