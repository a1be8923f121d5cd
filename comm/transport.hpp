#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include <ringfuse/comm/collective.hpp>

namespace ringfuse::comm {

/// A non-blocking operation, like MPI_Request. Its buffers must stay untouched until it is done.
class Request {
 public:
  virtual ~Request() = default;

  /// Makes progress without blocking, like MPI_Test.
  virtual bool done() = 0;
};

/// A message of any length. `rank` is its destination when sending, and its source when receiving.
struct Message {
  int rank = 0;
  std::string bytes;
};

/// Carries control messages, for which the receiver posts no receive. Those from one sender arrive in order.
class Mailbox {
 public:
  virtual ~Mailbox() = default;

  /// Sends and clears `outgoing`, and appends what has arrived to `incoming`. Returns false, having done nothing, if
  /// another thread holds the network for too long.
  virtual bool exchange(std::vector<Message>& outgoing, std::vector<Message>& incoming) = 0;

  /// Whether sent messages need further calls of `exchange` to complete.
  virtual bool is_sending() const = 0;
};

/// Moves host memory between ranks; backends/mpi/ implements it. Only `all_reduce` blocks, so that any wait can back
/// off or be abandoned. One thread uses a transport at a time, and a message is under 2 GiB. Messages with the same
/// sender, receiver and tag arrive in order.
class Transport {
 public:
  virtual ~Transport() = default;

  virtual int rank() const = 0;
  virtual int size() const = 0;

  /// The lowest rank that shares memory with this one.
  virtual int node_leader() const = 0;

  /// Tags are below `tag_count`. MPI guarantees one more, which is the mailbox's.
  static constexpr int tag_count = 32767;
  virtual std::unique_ptr<Request> send(std::span<const std::byte> bytes, int to, int tag) = 0;
  virtual std::unique_ptr<Request> receive(std::span<std::byte> bytes, int from, int tag) = 0;

  /// Keeps memory allocated for as long as an abandoned request might read or write it.
  virtual void keep_alive(std::shared_ptr<void> memory) = 0;

  /// A transport has at most one mailbox, and must outlive it.
  virtual std::unique_ptr<Mailbox> open_mailbox() = 0;

  // Collectives: all ranks call these in the same order.

  virtual std::unique_ptr<Request> broadcast(std::span<std::byte> bytes, int root) = 0;

  /// `all` receives every rank's `own`, in rank order.
  virtual std::unique_ptr<Request> all_gather(std::span<const std::byte> own, std::span<std::byte> all) = 0;

  /// Sets `copy` to a transport over the same ranks whose messages are separate from this one's, like MPI_Comm_dup. It
  /// is usable once the request is done.
  virtual std::unique_ptr<Request> duplicate(std::unique_ptr<Transport>& copy) = 0;

  /// MPI's own blocking all-reduce, in place, as a baseline. Types have 32 or 64 bits. `average` only sums.
  virtual void all_reduce(std::span<std::byte> bytes, DType type, ReduceOp op) = 0;
};

}  // namespace ringfuse::comm
