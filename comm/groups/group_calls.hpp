#pragma once

#include <memory>
#include <vector>

#include <ringfuse/comm/groups/group_operation.hpp>
#include <ringfuse/core/tensor.hpp>

namespace ringfuse::comm {

/// Validates the arguments of a group's call, and builds the operation for `Engine::submit`. Throws an InputError.
///
/// The caller owns all tensors, and keeps them until the operation has ended. A root or a peer is a member's index.
/// Counts are in elements and by member; empty ones stand for equal parts.
class GroupCalls {
 public:
  using Counts = std::vector<std::int64_t>;

  /// A tensor for each member, or one that holds all members' blocks in order.
  using Blocks = std::vector<Tensor>;

  explicit GroupCalls(std::shared_ptr<const Group> group) : group_(std::move(group)) {}

  GroupOperationPtr all_reduce(const std::vector<Tensor>& inputs, const std::vector<Tensor>& outputs,
                               const Arithmetic& arithmetic) const;
  GroupOperationPtr reduce_scatter(const Tensor& input, const Tensor& output, Counts counts,
                                   const Arithmetic& arithmetic) const;
  GroupOperationPtr all_gather(const Tensor& input, const Tensor& output, Counts counts) const;
  GroupOperationPtr all_to_all(const Blocks& inputs, Counts sent, const Blocks& outputs, Counts received) const;
  GroupOperationPtr broadcast(const Tensor& tensor, int root) const;
  GroupOperationPtr barrier() const;

  /// Only the root needs the output of a reduce or a gather, and the input of a scatter.
  GroupOperationPtr reduce(const Tensor& input, const Tensor& output, int root, const Arithmetic& arithmetic) const;
  GroupOperationPtr gather(const Tensor& input, const Blocks& outputs, int root) const;
  GroupOperationPtr scatter(const Blocks& inputs, const Tensor& output, int root) const;

  GroupOperationPtr send(const Tensor& input, int to, int tag) const;
  GroupOperationPtr receive(const Tensor& output, int from, int tag) const;

 private:
  GroupOperationPtr start(Collective collective, const Tensor& shown, const Tensor& input, const Tensor& output) const;
  Counts parts_of(const Tensor& whole, Counts counts, const char* role) const;
  Counts locate(const Blocks& blocks, Counts counts, const char* role, std::vector<std::byte*>& places) const;
  const Tensor& first_of(const Blocks& blocks, const char* role) const;
  Counts only_at(int member, std::int64_t count) const;
  int checked_member(int member, const char* role) const;
  GroupOperationPtr transfer(Collective collective, const Tensor& tensor, int peer, int tag) const;

  std::shared_ptr<const Group> group_;
};

}  // namespace ringfuse::comm
