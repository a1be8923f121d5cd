#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include <ringfuse/comm/collective.hpp>

namespace ringfuse::comm {

/// An operation in flight. Its buffers must stay untouched until it is done.
class Request {
 public:
  virtual ~Request() = default;

  /// Moves the operation on, without blocking.
  virtual bool done() = 0;
};

/// A message of any length, for or from `rank`.
struct Message {
  int rank = 0;
  std::string bytes;
};

/// Letters that nobody has to expect. Those from one sender arrive in order.
class Mailbox {
 public:
  virtual ~Mailbox() = default;

  /// Takes all that is `outgoing` and adds to `incoming` what has come. Returns false, having done nothing, if another
  /// thread keeps the network to itself for long.
  virtual bool exchange(std::vector<Message>& outgoing, std::vector<Message>& incoming) = 0;

  /// Whether letters need more exchanges to get out.
  virtual bool is_sending() const = 0;
};

/// Moves host memory between ranks. No call but the last blocks, so that any wait can back off or give up. One thread
/// uses a transport at a time, and a message is under 2 GiB. Messages with one sender, receiver and tag arrive in
/// order.
class Transport {
 public:
  virtual ~Transport() = default;

  virtual int rank() const = 0;
  virtual int size() const = 0;

  /// The lowest rank that shares memory with this one.
  virtual int node_leader() const = 0;

  /// Tags are from 0 to 999.
  virtual std::unique_ptr<Request> send(std::span<const std::byte> bytes, int to, int tag) = 0;
  virtual std::unique_ptr<Request> receive(std::span<std::byte> bytes, int from, int tag) = 0;

  /// For what a request that is given up may still read or write. It is never freed while that could happen.
  virtual void keep_alive(std::shared_ptr<void> memory) = 0;

  /// A transport has one at most, and outlives it.
  virtual std::unique_ptr<Mailbox> open_mailbox() = 0;

  // Collectives: all ranks call these in one order.

  virtual std::unique_ptr<Request> broadcast(std::span<std::byte> bytes, int root) = 0;

  /// `all` receives every rank's `own`, in rank order.
  virtual std::unique_ptr<Request> all_gather(std::span<const std::byte> own, std::span<std::byte> all) = 0;

  /// Sets `copy` to a transport over the same ranks whose traffic never meets this one's. It is usable once the request
  /// is done.
  virtual std::unique_ptr<Request> duplicate(std::unique_ptr<Transport>& copy) = 0;

  /// The library's own blocking all-reduce, in place, as a baseline. Types have 32 or 64 bits; an average is a sum.
  virtual void all_reduce(std::span<std::byte> bytes, DType type, ReduceOp op) = 0;
};

}  // namespace ringfuse::comm
