#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <utility>

namespace ringfuse::comm {

/// What Linux says at one moment of this process's reading and writing. What it does not say stays zero.
struct FileUse {
  /// Leaves out the calling thread, and those that it starts. For ours that read /proc, or MPI's sockets.
  static void ignore_this_thread();

  struct Direction {
    std::int64_t calls = 0;         ///< That have ended, on files, pipes and sockets alike.
    std::int64_t bytes = 0;         ///< Of those calls.
    std::int64_t stored_bytes = 0;  ///< Whole pages from or for the storage. This moves during a call too.
  };

  struct Thread {
    Direction read;
    Direction written;
    std::string call{};              ///< The read, write or sync that it sleeps in, with its arguments.
    std::int64_t call_progress = 0;  ///< Bytes from an arbitrary start.
  };

  struct OpenFile {
    std::int64_t position = 0;
    std::int64_t size = 0;  ///< Zero unless it is open for writing.
  };

  /// It may wait for a file system that hangs.
  static FileUse now();

  std::map<int, Thread> threads;
  std::map<std::pair<int, std::uint64_t>, OpenFile> files;  ///< By descriptor and inode.
};

/// An estimate. Bytes that could as well be a log's or a status file's count for a sixteenth.
std::int64_t bytes_moved(const FileUse& before, const FileUse& after);

}  // namespace ringfuse::comm
