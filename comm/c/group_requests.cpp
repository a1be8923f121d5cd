#include <utility>

#include <ringfuse/comm/c/arguments.hpp>
#include <ringfuse/comm/c/buffers.hpp>
#include <ringfuse/comm/c/errors.hpp>
#include <ringfuse/comm/c/request.hpp>
#include <ringfuse/comm/groups/group_calls.hpp>

// The functions of ringfuse.h for groups.

struct ringfuse_group {  // NOLINT(readability-identifier-naming)
  std::shared_ptr<ringfuse_engine> context;
  std::shared_ptr<const ringfuse::comm::Group> group;
};

namespace ringfuse::comm::c {
namespace {

/// Converts the arguments of one call.
class GroupArguments {
 public:
  GroupArguments(const ringfuse_group& group, const ringfuse_call& call) : group_(group), call_(call) {}

  Tensor tensor(const ringfuse_buffer* buffer, const char* name) const {
    return wrap_row_major(*group_.context, required(buffer, name));
  }

  bool is(int member) const { return member == group_.group->member; }

  std::vector<Tensor> tensors(const ringfuse_buffer* buffers, int count, const char* name) const {
    std::vector<Tensor> all(std::max(count, 0));
    for (int i = 0; i < count; ++i) all[i] = tensor(&required(buffers, name) + i, name);
    return all;
  }

  GroupCalls::Counts counts(const std::int64_t* given) const {
    return given != nullptr ? GroupCalls::Counts(given, given + group_.group->size()) : GroupCalls::Counts();
  }

  Arithmetic arithmetic(const ringfuse_buffer* input) const {
    const DType type = parse_type(required(input, "input").type);
    const ReduceOptions options = reduce_options(call_);
    return {type, options.wire.value_or(default_wire(type, options.op)), options.op, options.prescale,
            options.postscale};
  }

 private:
  const ringfuse_group& group_;
  const ringfuse_call& call_;
};

/// `build(calls, arguments)` makes the operation.
template <class Build>
ringfuse_status submit_to(ringfuse_group* group, const ringfuse_call* given, ringfuse_request** request,
                          const Build& build) {
  return catch_errors([&] {
    required(request, "request") = nullptr;
    Context& context = *required(group, "group").context;
    const auto open = context.keep_open();
    if (!context.is_open()) throw InputError("the group's engine has been shut down. Use a group only before that");
    const ringfuse_call call = with_defaults(given);
    GroupOperationPtr operation = build(GroupCalls(group->group), GroupArguments(*group, call));
    context.engine().submit(operation, call.stream, /*wakes=*/call.waits_next == 0);
    *request = new ringfuse_request{group->context, std::nullopt, std::move(operation)};
  });
}

}  // namespace
}  // namespace ringfuse::comm::c

namespace c = ringfuse::comm::c;

ringfuse_status ringfuse_group_open(ringfuse_engine* engine, const char* name, const int* ranks, int count,
                                    ringfuse_group** group) {
  return c::catch_errors([&] {
    c::required(group, "group") = nullptr;
    const std::shared_ptr<ringfuse_engine> context = c::required(engine, "engine").shared_from_this();
    std::vector<int> members;
    if (count > 0) members.assign(&c::required(ranks, "ranks"), ranks + count);
    *group = new ringfuse_group{context, context->engine().open_group(&c::required(name, "name"), std::move(members))};
  });
}

void ringfuse_group_close(ringfuse_group* group) {
  const std::unique_ptr<ringfuse_group> owned(group);
  if (group == nullptr) return;
  // An engine that has failed has nothing to close, and its other calls report the failure.
  c::catch_errors([&] {
    const auto open = group->context->keep_open();
    if (group->context->is_open()) group->context->engine().close_group(group->group);
  });
}

ringfuse_status ringfuse_group_all_reduce(ringfuse_group* group, const ringfuse_call* call,
                                          const ringfuse_buffer* inputs, const ringfuse_buffer* outputs, int count,
                                          ringfuse_request** request) {
  return c::submit_to(group, call, request, [&](const auto& calls, const auto& given) {
    const std::vector<ringfuse::Tensor> in = given.tensors(inputs, count, "inputs");
    return calls.all_reduce(in, outputs == inputs ? in : given.tensors(outputs, count, "outputs"),
                            given.arithmetic(count > 0 ? inputs : nullptr));
  });
}

ringfuse_status ringfuse_group_reduce_scatter(ringfuse_group* group, const ringfuse_call* call,
                                              const ringfuse_buffer* input, const ringfuse_buffer* output,
                                              const int64_t* counts, ringfuse_request** request) {
  return c::submit_to(group, call, request, [&](const auto& calls, const auto& given) {
    return calls.reduce_scatter(given.tensor(input, "input"), given.tensor(output, "output"), given.counts(counts),
                                given.arithmetic(input));
  });
}

ringfuse_status ringfuse_group_all_gather(ringfuse_group* group, const ringfuse_call* call,
                                          const ringfuse_buffer* input, const ringfuse_buffer* output,
                                          const int64_t* counts, ringfuse_request** request) {
  return c::submit_to(group, call, request, [&](const auto& calls, const auto& given) {
    return calls.all_gather(given.tensor(input, "input"), given.tensor(output, "output"), given.counts(counts));
  });
}

ringfuse_status ringfuse_group_all_to_all(ringfuse_group* group, const ringfuse_call* call,
                                          const ringfuse_buffer* inputs, const ringfuse_buffer* outputs, int count,
                                          const int64_t* send_counts, const int64_t* receive_counts,
                                          ringfuse_request** request) {
  return c::submit_to(group, call, request, [&](const auto& calls, const auto& given) {
    return calls.all_to_all(given.tensors(inputs, count, "inputs"), given.counts(send_counts),
                            given.tensors(outputs, count, "outputs"), given.counts(receive_counts));
  });
}

ringfuse_status ringfuse_group_broadcast(ringfuse_group* group, const ringfuse_call* call,
                                         const ringfuse_buffer* buffer, int root, ringfuse_request** request) {
  return c::submit_to(group, call, request, [&](const auto& calls, const auto& given) {
    return calls.broadcast(given.tensor(buffer, "buffer"), root);
  });
}

ringfuse_status ringfuse_group_reduce(ringfuse_group* group, const ringfuse_call* call, const ringfuse_buffer* input,
                                      const ringfuse_buffer* output, int root, ringfuse_request** request) {
  return c::submit_to(group, call, request, [&](const auto& calls, const auto& given) {
    return calls.reduce(given.tensor(input, "input"),
                        given.is(root) ? given.tensor(output, "output") : ringfuse::Tensor(), root,
                        given.arithmetic(input));
  });
}

ringfuse_status ringfuse_group_gather(ringfuse_group* group, const ringfuse_call* call, const ringfuse_buffer* input,
                                      const ringfuse_buffer* outputs, int count, int root, ringfuse_request** request) {
  return c::submit_to(group, call, request, [&](const auto& calls, const auto& given) {
    return calls.gather(given.tensor(input, "input"), given.tensors(outputs, given.is(root) ? count : 0, "outputs"),
                        root);
  });
}

ringfuse_status ringfuse_group_scatter(ringfuse_group* group, const ringfuse_call* call, const ringfuse_buffer* inputs,
                                       const ringfuse_buffer* output, int count, int root, ringfuse_request** request) {
  return c::submit_to(group, call, request, [&](const auto& calls, const auto& given) {
    return calls.scatter(given.tensors(inputs, given.is(root) ? count : 0, "inputs"), given.tensor(output, "output"),
                         root);
  });
}

ringfuse_status ringfuse_group_barrier(ringfuse_group* group, const ringfuse_call* call, ringfuse_request** request) {
  return c::submit_to(group, call, request, [](const auto& calls, const auto& /*given*/) { return calls.barrier(); });
}

ringfuse_status ringfuse_group_send(ringfuse_group* group, const ringfuse_call* call, const ringfuse_buffer* input,
                                    int destination, int tag, ringfuse_request** request) {
  return c::submit_to(group, call, request, [&](const auto& calls, const auto& given) {
    return calls.send(given.tensor(input, "input"), destination, tag);
  });
}

ringfuse_status ringfuse_group_receive(ringfuse_group* group, const ringfuse_call* call, const ringfuse_buffer* output,
                                       int source, int tag, ringfuse_request** request) {
  static_assert(RINGFUSE_ANY_SOURCE == ringfuse::comm::GroupOperation::any_member);
  return c::submit_to(group, call, request, [&](const auto& calls, const auto& given) {
    return calls.receive(given.tensor(output, "output"), source, tag);
  });
}
