#pragma once

#include <cstddef>
#include <memory>
#include <span>

namespace ringfuse::comm {

/// An operation in flight. Its buffers must stay untouched until it is done.
class Request {
 public:
  virtual ~Request() = default;

  /// Moves the operation on, without blocking.
  virtual bool done() = 0;
};

/// Moves host memory between ranks. No call blocks, so that any wait can back off or give up. One thread uses a
/// transport at a time, and a message is under 2 GiB. Messages with one sender, receiver and tag arrive in order.
class Transport {
 public:
  virtual ~Transport() = default;

  virtual int rank() const = 0;
  virtual int size() const = 0;

  /// The lowest rank that shares memory with this one.
  virtual int node_leader() const = 0;

  virtual std::unique_ptr<Request> send(std::span<const std::byte> bytes, int to, int tag) = 0;
  virtual std::unique_ptr<Request> receive(std::span<std::byte> bytes, int from, int tag) = 0;

  // Collectives: all ranks call these in one order.

  virtual std::unique_ptr<Request> broadcast(std::span<std::byte> bytes, int root) = 0;

  /// `all` receives every rank's `own`, in rank order.
  virtual std::unique_ptr<Request> all_gather(std::span<const std::byte> own, std::span<std::byte> all) = 0;

  /// Sets `copy` to a transport over the same ranks whose traffic never meets this one's. It is usable once the request
  /// is done.
  virtual std::unique_ptr<Request> duplicate(std::unique_ptr<Transport>& copy) = 0;
};

}  // namespace ringfuse::comm
