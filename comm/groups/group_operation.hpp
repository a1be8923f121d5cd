#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <exception>
#include <memory>
#include <string>
#include <vector>

#include <ringfuse/comm/algorithm.hpp>
#include <ringfuse/comm/backends/backend.hpp>
#include <ringfuse/comm/negotiation/signature.hpp>
#include <ringfuse/core/device.hpp>

namespace ringfuse::comm {

/// Some ranks whose collectives are matched by their order, as in a communicator of MPI or NCCL. Only they know of it.
struct Group {
  std::uint64_t key = 0;  ///< The same on all members.
  std::string name;
  std::vector<int> ranks;  ///< By member.
  int member = 0;

  int size() const { return static_cast<int>(ranks.size()); }
};

/// A collective, send or receive of a group. From its submission until it has ended, only the engine touches it.
struct GroupOperation {
  static constexpr int any_member = -1;

  bool is_transfer() const {
    return signature.collective == Collective::send || signature.collective == Collective::receive;
  }

  /// Whether it is a transfer whose values travel with the sender's first message.
  bool is_eager() const { return is_transfer() && !signature.on_gpu && signature.wire_bytes() <= small_message_bytes; }

  void end(const std::exception_ptr& failure) {
    error = failure;
    has_ended.store(true, std::memory_order_release);
  }

  std::shared_ptr<const Group> group;
  Signature signature;                ///< Its shapes are only for messages.
  std::vector<std::int64_t> lengths;  ///< What must be the same on all members, in place of the shapes.
  Work work;
  bool closes_group = false;

  int peer = any_member;  ///< A receive from any member has its sender here once it has ended.
  int tag = 0;

  std::int64_t serial = 0;  ///< Counts this rank's operations, over all groups.
  std::int64_t number = 0;  ///< Counts the group's collectives.
  std::chrono::steady_clock::time_point submitted;

  // Only for GPU tensors.
  std::unique_ptr<Event> ready;     ///< Completes when the inputs are written.
  std::unique_ptr<Event> finished;  ///< Completes when the outputs are written.

  std::exception_ptr error;
  std::atomic<bool> has_ended = false;
};

using GroupOperationPtr = std::shared_ptr<GroupOperation>;

/// As in "fp32 [2, 3] on cpu".
std::string describe_tensors(const Signature& signature);

/// As in "the all-reduce (sum) of fp32 [2, 3] on cpu".
std::string describe_call(const GroupOperation& operation);

/// The same, with its group and its number or tag.
std::string describe(const GroupOperation& operation);

/// What another member has to submit for it: the same collective, or the other end of a transfer.
std::string describe_counterpart(const GroupOperation& operation);

}  // namespace ringfuse::comm
