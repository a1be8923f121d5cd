#pragma once

#include <cstdint>
#include <list>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <ringfuse/comm/backends/mpi/library.hpp>

// A message may still be in flight when its mailbox closes, and would arrive on the next communicator that reuses the
// context id. So the ranks count their messages, and free a communicator only once all of them have arrived.

namespace ringfuse::comm::mpi {

/// A message in flight that owns its bytes. Its methods need the library's lock.
struct PendingMessage {
  /// Starts to receive a message from any rank, if one has come.
  static std::optional<PendingMessage> receive(MPI_Comm communicator, int tag);

  bool is_done();

  int rank = 0;
  std::shared_ptr<std::string> bytes;
  MPI_Request request = MPI_REQUEST_NULL;
};

/// A communicator, and what this rank has sent and received on it.
struct CommunicatorState {
  MPI_Comm communicator = MPI_COMM_NULL;
  std::vector<std::int64_t> sent;  ///< To each rank.
  std::int64_t received = 0;
  std::list<PendingMessage> unfinished{};  ///< Messages still in flight when the mailbox closed.
  bool was_abandoned = false;              ///< A transfer was abandoned, so the counts cannot be trusted.
};

/// A session's communicators that are out of use, but not yet freed. Thread-safe.
class DeferredFreeList {
 public:
  explicit DeferredFreeList(std::shared_ptr<Library> library);

  /// Leaks the remaining communicators, since the other ranks may never free theirs.
  ~DeferredFreeList();

  void add(std::shared_ptr<CommunicatorState> state);

  /// Frees the communicators that all ranks have added and that are drained. Never blocks. Returns whether none is
  /// left.
  bool advance();

  /// Collective. Waits until all are freed.
  void drain();

 private:
  class Draining;

  std::shared_ptr<Library> library_;
  std::vector<std::shared_ptr<Draining>> draining_;
};

}  // namespace ringfuse::comm::mpi
