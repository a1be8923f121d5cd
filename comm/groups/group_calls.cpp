#include <algorithm>
#include <numeric>
#include <utility>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <ringfuse/comm/groups/group_calls.hpp>
#include <ringfuse/core/error.hpp>

namespace ringfuse::comm {
namespace {

void require_alike(const Tensor& first, const Tensor& second) {
  if (!first || !second) throw InputError("a tensor is missing. Pass the input and the output");
  if (first.type() == second.type() && &first.device() == &second.device()) return;
  throw InputError(
      fmt::format("one tensor is {} on {}, but another is {} on {}. Give all of a call one type and device",
                  name_of(first.type()), first.device().kind(), name_of(second.type()), second.device().kind()));
}

void require_elements(const Tensor& tensor, std::int64_t count, const char* role) {
  if (tensor.size() == count) return;
  throw InputError(
      fmt::format("the {} has the shape {}, but needs {} elements. Resize it", role, to_string(tensor.shape()), count));
}

/// A dimension of length one does not change which elements meet.
void add_lengths(const Shape& shape, std::vector<std::int64_t>& lengths) {
  std::ranges::copy_if(shape, std::back_inserter(lengths), [](std::int64_t length) { return length != 1; });
  lengths.push_back(-1);
}

void set_arithmetic(GroupOperation& operation, const Arithmetic& arithmetic) {
  if (const std::string fault = find_fault(operation.signature.collective, arithmetic); !fault.empty())
    throw InputError(fault);
  operation.signature.arithmetic = operation.work.arithmetic = arithmetic;
}

}  // namespace

GroupOperationPtr GroupCalls::start(Collective collective, const Tensor& shown, const Tensor& input,
                                    const Tensor& output) const {
  require_alike(input, output);
  auto operation = std::make_shared<GroupOperation>();
  const Arithmetic arithmetic{input.type(), input.type()};
  operation->group = group_;
  operation->signature = {collective, arithmetic, input.device().kind() != "cpu", 0, {shown.shape()}};
  operation->work = {collective, arithmetic, {{input.data(), output.data(), input.size()}}, {}, {}, output.size()};
  return operation;
}

GroupCalls::Counts GroupCalls::parts_of(const Tensor& whole, Counts counts, const char* role) const {
  const std::int64_t total = whole.size();
  if (counts.empty()) {
    if (total % group_->size() == 0) return Counts(group_->size(), total / group_->size());
    throw InputError(fmt::format("the {} has the shape {}, which does not divide among {} ranks. Resize it", role,
                                 to_string(whole.shape()), group_->size()));
  }
  const auto [least, most] = std::ranges::minmax(counts);
  if (std::ssize(counts) == group_->size() && least >= 0 && most <= total &&
      std::accumulate(counts.begin(), counts.end(), std::int64_t{0}) == total)
    return counts;
  throw InputError(
      fmt::format("the {}'s counts are [{}]. Give {} counts, none negative, that add up to its {} elements", role,
                  fmt::join(counts, ", "), group_->size(), total));
}

const Tensor& GroupCalls::first_of(const Blocks& blocks, const char* role) const {
  if (blocks.size() == 1 || std::ssize(blocks) == group_->size()) return blocks[0];
  throw InputError(fmt::format("there are {} {}s, but the group has {} ranks. Give one for each", blocks.size(), role,
                               group_->size()));
}

GroupCalls::Counts GroupCalls::locate(const Blocks& blocks, Counts counts, const char* role,
                                      std::vector<std::byte*>& places) const {
  if (blocks.size() == 1) return parts_of(blocks[0], std::move(counts), role);
  counts.clear();
  for (const Tensor& block : blocks) {
    require_alike(blocks[0], block);
    counts.push_back(block.size());
    places.push_back(static_cast<std::byte*>(block.data()));
  }
  return counts;
}

GroupCalls::Counts GroupCalls::only_at(int member, std::int64_t count) const {
  Counts counts(group_->size());
  counts[member] = count;
  return counts;
}

int GroupCalls::checked_member(int member, const char* role) const {
  if (member >= 0 && member < group_->size()) return member;
  throw InputError(fmt::format("the {} is {}, but group '{}' has {} ranks. Give one from 0 to {}", role, member,
                               group_->name, group_->size(), group_->size() - 1));
}

GroupOperationPtr GroupCalls::all_reduce(const std::vector<Tensor>& inputs, const std::vector<Tensor>& outputs,
                                         const Arithmetic& arithmetic) const {
  if (inputs.empty() || inputs.size() != outputs.size())
    throw InputError("a tensor is missing. Pass at least one input, and an output for each");
  GroupOperationPtr operation = start(Collective::all_reduce, inputs[0], inputs[0], outputs[0]);
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (i > 0) {
      require_alike(inputs[0], inputs[i]);
      require_alike(inputs[0], outputs[i]);
      operation->signature.shapes.push_back(inputs[i].shape());
      operation->work.pieces.push_back({inputs[i].data(), outputs[i].data(), inputs[i].size()});
    }
    require_elements(outputs[i], inputs[i].size(), "output");
    add_lengths(inputs[i].shape(), operation->lengths);
  }
  set_arithmetic(*operation, arithmetic);
  return operation;
}

GroupOperationPtr GroupCalls::reduce_scatter(const Tensor& input, const Tensor& output, Counts counts,
                                             const Arithmetic& arithmetic) const {
  GroupOperationPtr operation = start(Collective::reduce_scatter, input, input, output);
  operation->lengths = operation->work.send_counts = parts_of(input, std::move(counts), "input");
  require_elements(output, operation->lengths[group_->member], "output");
  set_arithmetic(*operation, arithmetic);
  return operation;
}

GroupOperationPtr GroupCalls::all_gather(const Tensor& input, const Tensor& output, Counts counts) const {
  GroupOperationPtr operation = start(Collective::all_gather, input, input, output);
  if (counts.empty()) require_elements(output, input.size() * group_->size(), "output");
  operation->lengths = operation->work.receive_counts = parts_of(output, std::move(counts), "output");
  require_elements(input, operation->lengths[group_->member], "input");
  return operation;
}

GroupOperationPtr GroupCalls::all_to_all(const Blocks& inputs, Counts sent, const Blocks& outputs,
                                         Counts received) const {
  const Tensor& input = first_of(inputs, "input");
  GroupOperationPtr operation = start(Collective::all_to_all, input, input, first_of(outputs, "output"));
  Work& work = operation->work;
  work.send_counts = locate(inputs, std::move(sent), "input", work.send_places);
  work.receive_counts = locate(outputs, std::move(received), "output", work.receive_places);
  return operation;
}

GroupOperationPtr GroupCalls::broadcast(const Tensor& tensor, int root) const {
  GroupOperationPtr operation = start(Collective::broadcast, tensor, tensor, tensor);
  operation->signature.root = operation->work.root = checked_member(root, "root");
  add_lengths(tensor.shape(), operation->lengths);
  return operation;
}

GroupOperationPtr GroupCalls::barrier() const {
  auto operation = std::make_shared<GroupOperation>();
  operation->group = group_;
  operation->signature.collective = Collective::barrier;
  return operation;
}

// A reduce is a reduce-scatter that gives the root everything.
GroupOperationPtr GroupCalls::reduce(const Tensor& input, const Tensor& output, int root,
                                     const Arithmetic& arithmetic) const {
  const bool is_root = checked_member(root, "root") == group_->member;
  GroupOperationPtr operation = start(Collective::reduce, input, input, is_root ? output : input);
  if (is_root) require_elements(output, input.size(), "output");
  operation->signature.root = root;
  operation->work.collective = Collective::reduce_scatter;
  operation->work.send_counts = only_at(root, input.size());
  operation->work.output_count = is_root ? input.size() : 0;
  add_lengths(input.shape(), operation->lengths);
  set_arithmetic(*operation, arithmetic);
  return operation;
}

// A gather and a scatter are all-to-alls in which most counts are zero.
GroupOperationPtr GroupCalls::gather(const Tensor& input, const Blocks& outputs, int root) const {
  const bool is_root = checked_member(root, "root") == group_->member;
  GroupOperationPtr operation = start(Collective::gather, input, input, is_root ? first_of(outputs, "output") : input);
  Work& work = operation->work;
  operation->signature.root = root;
  operation->lengths = {input.size()};
  work.collective = Collective::all_to_all;
  work.send_counts = only_at(root, input.size());
  work.receive_counts = only_at(root, 0);
  if (!is_root) return operation;
  for (const Tensor& output : outputs)
    require_elements(output, input.size() * group_->size() / std::ssize(outputs), "output");
  work.receive_counts = locate(outputs, {}, "output", work.receive_places);
  return operation;
}

GroupOperationPtr GroupCalls::scatter(const Blocks& inputs, const Tensor& output, int root) const {
  const bool is_root = checked_member(root, "root") == group_->member;
  GroupOperationPtr operation =
      start(Collective::scatter, output, is_root ? first_of(inputs, "input") : output, output);
  Work& work = operation->work;
  operation->signature.root = root;
  operation->lengths = {output.size()};
  work.collective = Collective::all_to_all;
  work.send_counts = only_at(root, 0);
  work.receive_counts = only_at(root, output.size());
  if (!is_root) return operation;
  for (const Tensor& input : inputs)
    require_elements(input, output.size() * group_->size() / std::ssize(inputs), "input");
  work.send_counts = locate(inputs, {}, "input", work.send_places);
  return operation;
}

// A transfer is an all-to-all between its two ranks, of which the sender is the first.
GroupOperationPtr GroupCalls::transfer(Collective collective, const Tensor& tensor, int peer, int tag) const {
  const bool sends = collective == Collective::send;
  if (sends || peer != GroupOperation::any_member) checked_member(peer, sends ? "destination" : "source");
  if (peer == group_->member || group_->size() == 1)
    throw InputError("a rank cannot send to or receive from itself. Copy the tensor");
  GroupOperationPtr operation = start(collective, tensor, tensor, tensor);
  const std::int64_t sent = sends ? tensor.size() : 0;
  const std::int64_t received = tensor.size() - sent;
  operation->peer = peer;
  operation->tag = tag;
  operation->work.collective = Collective::all_to_all;
  operation->work.send_counts = {0, sent};
  operation->work.receive_counts = {received, 0};
  return operation;
}

GroupOperationPtr GroupCalls::send(const Tensor& input, int to, int tag) const {
  return transfer(Collective::send, input, to, tag);
}

GroupOperationPtr GroupCalls::receive(const Tensor& output, int from, int tag) const {
  return transfer(Collective::receive, output, from, tag);
}

}  // namespace ringfuse::comm
