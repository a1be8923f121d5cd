#pragma once

#include <cstdint>
#include <list>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <ringfuse/comm/backends/mpi/library.hpp>

// A letter may still be under way when its mailbox closes, and would turn up on the next communicator to get the same
// number. So the ranks count their messages, and a communicator is freed only once all of them have arrived.

namespace ringfuse::comm::mpi {

/// A message in flight that owns its bytes. Its methods need the library's lock.
struct Parcel {
  /// Starts to receive a message from any rank, if one has come.
  static std::optional<Parcel> receive(MPI_Comm communicator, int tag);

  bool is_done();

  int rank = 0;
  std::shared_ptr<std::string> bytes;
  MPI_Request request = MPI_REQUEST_NULL;
};

/// A communicator, and what this rank has sent and received on it.
struct Traffic {
  MPI_Comm communicator = MPI_COMM_NULL;
  std::vector<std::int64_t> sent;  ///< To each rank.
  std::int64_t received = 0;
  std::list<Parcel> unfinished{};  ///< What the mailbox left.
  bool was_given_up = false;       ///< In the middle of a transfer, after which the counts prove nothing.
};

/// A session's communicators that are out of use, but not yet freed. Thread-safe.
class RetiredCommunicators {
 public:
  explicit RetiredCommunicators(std::shared_ptr<Library> library);

  /// Leaks those that are left, since the other ranks may never come.
  ~RetiredCommunicators();

  void add(std::shared_ptr<Traffic> traffic);

  /// Frees those that all ranks have added and that are empty by now. Never waits. Returns whether none is left.
  bool advance();

  /// Collective. Waits until all are freed.
  void drain();

 private:
  class Draining;

  std::shared_ptr<Library> library_;
  std::vector<std::shared_ptr<Draining>> draining_;
};

}  // namespace ringfuse::comm::mpi
