#include <ringfuse/core/io/open_files.hpp>

namespace ringfuse::io {

Extent OpenFiles::at(std::size_t index) {
  std::unique_lock lock(mutex_);
  Extent extent = files_[index];
  if (extent.file) return extent;
  lock.unlock();
  const std::int64_t earlier_size = extent.size;
  extent = open_extent(extent.name);
  if (extent.size < earlier_size)
    refuse(extent.name, "has become shorter since it was opened. Leave data alone while a job reads it");
  lock.lock();
  files_[index] = extent;
  opened_.push_back(index);
  if (std::ssize(opened_) <= most_open_files() / 3) return extent;
  const auto closed_outside_the_lock = std::exchange(files_[opened_.front()].file, nullptr);
  opened_.pop_front();
  lock.unlock();
  return extent;
}

}  // namespace ringfuse::io
