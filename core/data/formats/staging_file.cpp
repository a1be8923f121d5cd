#include <algorithm>
#include <cstdlib>
#include <utility>

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <ringfuse/core/data/formats/staging_file.hpp>

namespace ringfuse::data {
namespace {

constexpr std::int64_t piece_bytes = 1 << 18;
constexpr std::int64_t max_bytes_in_memory = 1 << 30;

std::string temporary_folder() {
  const char* named = std::getenv("TMPDIR");
  return named != nullptr && *named != 0 ? named : "/tmp";
}

/// Falls back to memory if $TMPDIR cannot be written, as in some containers.
std::shared_ptr<const io::File> make_temporary_file(bool& is_in_memory) {
  const std::filesystem::path folder = temporary_folder();
  const io::WatchedCall creating(io::Action::write, folder);
  std::string path = folder / "ringfuse-XXXXXX";
  int descriptor = mkostemp(path.data(), O_CLOEXEC);
  if (descriptor >= 0) {
    unlink(path.c_str());
  } else {
    descriptor = memfd_create("ringfuse", MFD_CLOEXEC);
    is_in_memory = true;
  }
  if (descriptor < 0) throw Error(fmt::format("cannot make a temporary file: {}", io::last_system_error()));
  return std::make_shared<io::File>(io::File::Adopt{descriptor}, folder);
}

/// How another process finds an open file.
struct Address {
  std::string path;
  std::uint64_t device = 0;
  std::uint64_t inode = 0;

  bool operator==(const Address&) const = default;
  static auto fields(auto& self) { return std::tie(self.path, self.device, self.inode); }
};

Address address_at(const std::string& path) {
  struct stat status {};
  return stat(path.c_str(), &status) == 0 ? Address{path, status.st_dev, status.st_ino} : Address();
}

}  // namespace

StagingFile::StagingFile(RankGroup& group, std::string name) : group_(group), name_(std::move(name)) {
  const Address address = group.from_leader([&] {
    file_ = make_temporary_file(is_in_memory_);
    return address_at(fmt::format("/proc/{}/fd/{}", getpid(), file_->descriptor()));
  });
  // Ranks in containers of their own cannot see each other's files, and keep a copy each.
  is_written_here_ = file_ || address.path.empty() || address_at(address.path) != address;
  if (!file_)
    file_ = is_written_here_ ? make_temporary_file(is_in_memory_) : std::make_shared<io::File>(address.path, O_RDONLY);
}

std::int64_t StagingFile::room() const {
  if (is_in_memory_) return max_bytes_in_memory;
  struct statvfs disk {};
  io::call_with_retries(io::Action::write, temporary_folder(), [&] { return fstatvfs(file_->descriptor(), &disk); });
  return static_cast<std::int64_t>(disk.f_bavail * disk.f_frsize);
}

void StagingFile::append(std::string_view bytes) {
  if (!is_written_here_) return;
  for (; !bytes.empty(); bytes.remove_prefix(std::min<std::size_t>(bytes.size(), piece_bytes))) {
    pending_ += bytes.substr(0, piece_bytes);
    size_ += std::min(std::ssize(bytes), piece_bytes);
    if (std::ssize(pending_) >= piece_bytes) flush();
  }
}

std::int64_t StagingFile::append(const io::Source& source, std::int64_t max_bytes) {
  const std::int64_t start = size_;
  while (is_written_here_ && size_ - start < max_bytes) {
    const std::string piece = io::read_up_to(source, std::min(piece_bytes, max_bytes - (size_ - start)));
    if (piece.empty()) break;
    append(piece);
  }
  return size_ - start;
}

void StagingFile::write_at(std::int64_t offset, std::string_view bytes) {
  size_ = std::max(size_, offset + std::ssize(bytes));
  const auto fail = [&](std::string_view cause) {
    throw Error(fmt::format("{} needs a temporary copy on each node, but {}. Point TMPDIR at a disk with more room",
                            name_, cause));
  };
  if (is_in_memory_ && size_ > max_bytes_in_memory) fail(temporary_folder() + " cannot be written");
  try {
    io::with_retries([&] { file_->write_at(offset, bytes); });
  } catch (const io::StorageError& error) {
    fail(error.cause());
  }
}

void StagingFile::flush() {
  write_at(size_ - std::ssize(pending_), pending_);
  pending_.clear();
}

StagingFile::Contents StagingFile::finish(std::string_view metadata) {
  std::int64_t size = size_;
  append(metadata);
  append(io::encode(size));
  if (is_written_here_) flush();
  group_.gather("");

  const io::FileRange all{file_, 0, lseek(file_->descriptor(), 0, SEEK_END), name_};
  const std::int64_t metadata_end = all.size - std::int64_t{sizeof size};
  size = io::decode<std::int64_t>(all.text(metadata_end, sizeof size));
  return {all.slice(0, size), all.text(size, metadata_end - size)};
}

}  // namespace ringfuse::data
