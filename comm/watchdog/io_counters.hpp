#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <utility>

namespace ringfuse::comm {

/// A snapshot of this process's I/O counters from /proc. Counters that Linux does not provide stay zero.
struct IoCounters {
  /// Excludes the calling thread, and threads that it starts. For our own threads that read /proc or MPI's sockets.
  static void ignore_this_thread();

  struct Direction {
    std::int64_t calls = 0;         ///< Completed system calls, on files, pipes and sockets alike.
    std::int64_t bytes = 0;         ///< The bytes of those calls.
    std::int64_t stored_bytes = 0;  ///< Whole pages read from or written to storage. Grows during a call too.
  };

  struct Thread {
    Direction read;
    Direction written;
    std::string call{};              ///< The read, write or sync that the thread is blocked in, with its arguments.
    std::int64_t call_progress = 0;  ///< That call's progress in bytes, from an arbitrary origin.
  };

  struct OpenFile {
    std::int64_t position = 0;
    std::int64_t size = 0;  ///< Zero unless it is open for writing.
  };

  /// May block on a file system that hangs.
  static IoCounters now();

  std::map<int, Thread> threads;
  std::map<std::pair<int, std::uint64_t>, OpenFile> files;  ///< By descriptor and inode.
};

/// Estimates the bytes read and written between two snapshots. Bytes that might be logging or polling count a
/// sixteenth.
std::int64_t bytes_moved(const IoCounters& before, const IoCounters& after);

}  // namespace ringfuse::comm
