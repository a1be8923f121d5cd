#include <ringfuse/core/io/open_files.hpp>

namespace ringfuse::io {

FileRange OpenFiles::at(std::size_t index) {
  std::unique_lock lock(mutex_);
  FileRange range = files_[index];
  if (range.file) return range;
  lock.unlock();
  const std::int64_t earlier_size = range.size;
  range = open_file_range(range.name);
  if (range.size < earlier_size)
    reject(range.name, "has become shorter since it was opened. Leave data alone while a job reads it");
  lock.lock();
  files_[index] = range;
  opened_.push_back(index);
  if (std::ssize(opened_) <= max_open_files() / 3) return range;
  const auto closed_outside_the_lock = std::exchange(files_[opened_.front()].file, nullptr);
  opened_.pop_front();
  lock.unlock();
  return range;
}

}  // namespace ringfuse::io
