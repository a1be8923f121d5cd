#include <fcntl.h>
#include <unistd.h>

#include <ringfuse/core/io/folder.hpp>
#include <ringfuse/launch/output/own_file.hpp>
#include <ringfuse/launch/output/predictions_file.hpp>

namespace ringfuse::launch {

PredictionsFile::PredictionsFile(const RunFolder& folder, std::string_view name)
    : folder_(folder),
      path_(folder.path_of(name)),
      partial_(io::partial_path(path_)),
      file_(partial_, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW) {}

PredictionsFile::~PredictionsFile() {
  if (partial_.empty()) return;
  const io::WatchedCall removing(io::Action::remove, partial_);
  unlink(partial_.c_str());
}

void PredictionsFile::resize(std::int64_t size) {
  io::with_retries([&] { file_.truncate(size); });
}

void PredictionsFile::write_at(std::int64_t offset, std::string_view bytes) {
  // One write or sync of a huge file would look like a call that hangs.
  constexpr std::size_t max_unsynced = 128 << 20;
  for (std::size_t done = 0; done < bytes.size(); done += max_unsynced) {
    const std::string_view piece = bytes.substr(done, max_unsynced);
    io::with_retries([&] { file_.write_at(offset + static_cast<std::int64_t>(done), piece); });
    unsynced_bytes_ += piece.size();
    if (unsynced_bytes_ < max_unsynced) continue;
    file_.sync();
    unsynced_bytes_ = 0;
  }
}

std::string PredictionsFile::commit() {
  file_.sync();
  folder_.require_lock();
  const bool differs = has_contents(path_) && !(io::link_status_of(path_).type == io::FileType::regular &&
                                                io::have_same_contents(path_, partial_));
  std::string warning = differs ? rename_existing(path_, path_) : "";
  io::rename_path(partial_, path_);
  partial_.clear();
  io::sync_folder(path_.parent_path());
  return warning;
}

}  // namespace ringfuse::launch
