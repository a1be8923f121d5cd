#include <random>
#include <string>

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/mman.h>
#include <unistd.h>

#include <ringfuse/comm/backends/host/data_movement.hpp>
#include <ringfuse/comm/backends/host/shared_memory.hpp>

namespace ringfuse::comm::host {
namespace {

class SharedMemoryFile {
 public:
  explicit SharedMemoryFile(std::uint64_t number) : name_(fmt::format("/ringfuse-{:016x}", number)) {}
  ~SharedMemoryFile() {
    if (created_) shm_unlink(name_.c_str());
  }
  SharedMemoryFile(const SharedMemoryFile&) = delete;
  SharedMemoryFile& operator=(const SharedMemoryFile&) = delete;

  /// Allocates the pages up front: on a full /dev/shm, the first access would otherwise end the process with SIGBUS.
  std::shared_ptr<std::byte> map(std::int64_t bytes, bool creates) {
    const int file = shm_open(name_.c_str(), creates ? O_RDWR | O_CREAT | O_EXCL : O_RDWR, 0600);
    if (file < 0) return nullptr;
    created_ = creates;
    const bool has_space = posix_fallocate(file, 0, bytes) == 0;
    void* data = has_space ? mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0) : MAP_FAILED;
    close(file);
    if (data == MAP_FAILED) return nullptr;
    return {static_cast<std::byte*>(data), [bytes](std::byte* start) { munmap(start, bytes); }};
  }

 private:
  std::string name_;
  bool created_ = false;
};

}  // namespace

Task share_memory(RingGroup& node, std::int64_t bytes, std::shared_ptr<std::byte>& memory) {
  std::random_device entropy;
  std::uint64_t number = std::uint64_t{entropy()} << 32U | entropy();
  std::byte token{};
  if (node.position() > 0) {
    co_await node.send(&token, 1, 0, 0);
    co_await broadcast(node, reinterpret_cast<std::byte*>(&number), sizeof number, 0);
    memory = SharedMemoryFile(number).map(bytes, /*creates=*/false);
    co_await node.send(&token, 1, 0, 0);
    co_return;
  }
  // Create the file only once all ranks are here, or a job that is killed while waiting would leave it behind.
  for (int other = 1; other < node.size(); ++other) co_await node.receive(&token, 1, other, 0);
  SharedMemoryFile shared_file(number);
  memory = shared_file.map(bytes, /*creates=*/true);
  co_await broadcast(node, reinterpret_cast<std::byte*>(&number), sizeof number, 0);
  for (int other = 1; other < node.size(); ++other) co_await node.receive(&token, 1, other, 0);
}

}  // namespace ringfuse::comm::host
